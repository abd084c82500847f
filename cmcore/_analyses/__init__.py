"""The public functions that take or give whole accumulators."""

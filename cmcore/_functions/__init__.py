"""The public functions that take or give accumulators."""

"""Data at hand, and files, as options and batches, for every kind."""

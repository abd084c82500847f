"""The matrix of a classifier that picks one class for each sample."""

"""Routes a batch to a kernel or the portable path, and sums states."""

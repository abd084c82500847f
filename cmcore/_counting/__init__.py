"""Routes a batch to a kernel or the portable path, and holds and sums the counts."""

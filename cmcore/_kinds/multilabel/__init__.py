"""A 2x2 matrix for each label, where a sample may have several."""

"""The ways of keeping counts. They are an economy: each gives the same tally."""

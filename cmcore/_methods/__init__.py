"""What the public classes share: their one base, and the methods that only some kinds have."""

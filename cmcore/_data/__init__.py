"""From users' containers to plain arrays, and from data at hand to its classes."""

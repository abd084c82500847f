"""Thin wrappers for other tools. Each module imports its tool, so import only those you use."""

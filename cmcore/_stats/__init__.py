"""Intervals, bootstraps and tests that any kind of count can use."""

"""Turns lists, columns and frames into plain arrays, with no view on what they mean."""

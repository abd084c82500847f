"""Turns what people have (lists, columns, tables, rasters) into plain arrays."""

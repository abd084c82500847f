"""What a count is: its spec, classes, cells and samples, and its stored form."""

"""What a count is: kinds, classes, cells, samples and errors."""

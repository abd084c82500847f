"""Files: cmcore's stored formats."""

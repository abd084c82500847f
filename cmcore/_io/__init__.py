"""Files: cmcore's stored formats, and users' tables of predictions."""

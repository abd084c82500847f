"""A tagger's spans."""

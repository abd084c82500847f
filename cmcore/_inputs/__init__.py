"""The input rules: from a batch to checked counter indices."""

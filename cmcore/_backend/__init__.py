"""What cmcore asks of a framework or a kernel, and the registry that finds them."""

"""Every inference: the classes, their order, the positive one, a table's axes, likely misuse."""

"""What a count is: classes, axes, storage, state and errors."""

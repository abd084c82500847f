"""Turns boxes and spans into pairs of classes, on the host."""

"""Tables of metrics: by class or group, of a diagnostic test, of a map, and of two models."""

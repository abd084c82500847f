"""Scores, counted at many thresholds at once."""

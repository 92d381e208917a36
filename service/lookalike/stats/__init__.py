"""Losses, scores and significance tests, on plain arrays and frames."""

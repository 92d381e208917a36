"""Columns to points with a distance between them; what forecasts and peers share."""

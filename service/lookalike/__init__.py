"""Point-in-time market forecasts from exact nearest neighbours."""

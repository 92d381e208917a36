"""Point-in-time forecasts from nearest neighbours: usable ranges, folds, votes and averages."""

from lookalike.forecast.answers import Answer, neighbors, predict
from lookalike.forecast.fitting import Fitted, fit
from lookalike.forecast.queries import AsOf, Queries

__all__ = ["Answer", "AsOf", "Fitted", "Queries", "fit", "neighbors", "predict"]

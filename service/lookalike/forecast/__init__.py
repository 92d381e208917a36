"""Point-in-time forecasts from nearest neighbours: usable ranges, folds, votes and averages.

`fit`, `predict` and `neighbors` serve users. Beneath them, on arrays: `stored` makes queries of
stored rows, `find` searches once, and `forecasts` reads any prefix of that search.
"""

from lookalike.features.dates import known_until
from lookalike.forecast.answers import (
    Answer,
    Prepared,
    neighbors,
    predict,
    predict_with_neighbors,
    prepare,
)
from lookalike.forecast.fitting import Fitted, fit
from lookalike.forecast.neighborhoods import Neighborhoods, find, stored
from lookalike.forecast.prediction import forecasts
from lookalike.forecast.queries import AsOf, Queries

__all__ = [
    "Answer",
    "AsOf",
    "Fitted",
    "Neighborhoods",
    "Prepared",
    "Queries",
    "find",
    "fit",
    "forecasts",
    "known_until",
    "neighbors",
    "predict",
    "predict_with_neighbors",
    "prepare",
    "stored",
]

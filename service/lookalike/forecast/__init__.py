"""Point-in-time forecasts from nearest neighbours: usable ranges, folds, votes and averages.

`fit`, `predict` and `neighbors` serve users. Beneath them, on arrays: `stored` makes a `QueryBatch`
of stored rows, `find` searches once, and `Weighted.of(found, k, weights)` takes any prefix of that
search to `average`, `vote` and `effective_k`.
"""

from lookalike.forecast.answers import Answer, neighbors, predict
from lookalike.forecast.baselines import mean_targets
from lookalike.forecast.estimators import Weighted, average, prediction, vote
from lookalike.forecast.fitting import Fitted, fit
from lookalike.forecast.neighborhoods import Neighborhoods, QueryBatch, find, stored
from lookalike.forecast.overlap import effective_k
from lookalike.forecast.queries import AsOf, Queries

__all__ = [
    "Answer",
    "AsOf",
    "Fitted",
    "Neighborhoods",
    "Queries",
    "QueryBatch",
    "Weighted",
    "average",
    "effective_k",
    "find",
    "fit",
    "mean_targets",
    "neighbors",
    "predict",
    "prediction",
    "stored",
    "vote",
]

"""A search to forecasts: the one path of `predict`, backtests and analogues."""

from dataclasses import dataclass

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.forecast.baselines import mean_targets
from lookalike.forecast.estimators import (
    ESTIMATORS,
    Votes,
    WeightedNeighbors,
    deviations,
    quantiles,
    vote,
    weigh,
)
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.forecast.novelty import novelty
from lookalike.forecast.overlap import effective_k
from lookalike.specs.models import Weights


@dataclass(frozen=True, eq=False)
class Forecasts:
    """(m,) arrays; numbers are NaN for a query with no forecast."""

    prediction: Floats | Votes
    k_used: Ints
    details: dict[str, Floats]  # by column: `std`, `quantile_0.1`, ..., `effective_k`, `novelty`


def forecasts(found: Neighborhoods, k: int) -> Forecasts:
    """From each query's first k neighbours, as the model's spec says."""
    spec, history = found.fitted.spec, found.fitted.history
    near, details = weighted(found, k, spec.weights), {}
    if history.classes is None:
        names = [f"quantile_{level}" for level in spec.quantiles]
        details["std"] = deviations(near)
        details |= zip(names, quantiles(near, spec.quantiles).T, strict=True)
    details |= {"effective_k": effective_k(near, history), "novelty": novelty(found, k)}
    return Forecasts(estimate(found, near), found.used(k), details)


def estimate(found: Neighborhoods, near: WeightedNeighbors) -> Floats | Votes:
    """The prediction alone, which is all that a grid's candidates need."""
    spec, classes = found.fitted.spec, found.fitted.history.classes
    if classes is not None:
        return vote(near, len(classes))
    values, share = ESTIMATORS[spec.aggregation](near), spec.shrinkage
    return (1 - share) * values + share * mean_targets(found) if share else values


def weighted(found: Neighborhoods, k: int, weights: Weights) -> WeightedNeighbors:
    """The first k neighbours of a search, as estimators take them."""
    history = found.fitted.history
    return WeightedNeighbors(
        np.ascontiguousarray(found.positions[:, :k]),
        weigh(found.distances, found.used(k), k, weights),
        history.targets,
        history.values,
        found.batch.values,
    )

"""A search to forecasts: the one path of `predict`, backtests and analogues."""

from dataclasses import dataclass, field

from lookalike.arrays import Floats, Ints
from lookalike.forecast.baselines import mean_targets
from lookalike.forecast.calibrated import Calibrated, as_votes
from lookalike.forecast.calibration import Setting
from lookalike.forecast.dependence import effective_k
from lookalike.forecast.estimators import (
    ESTIMATORS,
    Votes,
    WeightedNeighbors,
    deviations,
    quantiles,
    vote,
)
from lookalike.forecast.neighborhoods import Neighborhoods, weighted
from lookalike.forecast.novelty import novelty
from lookalike.specs.models import PLAIN_K


@dataclass(frozen=True, eq=False)
class Forecasts:
    """(m,) arrays; numbers are NaN for a query with no forecast."""

    prediction: Floats | Votes
    k_used: Ints
    details: dict[str, Floats]  # by column: `std`, `quantile_0.1`, ..., `effective_k`, `novelty`
    votes: dict[str, Votes] = field(default_factory=dict)  # further columns of probabilities
    outcomes: Floats | None = None  # independent ones that a calibrated forecast learned from


def forecasts(found: Neighborhoods, k: int | None) -> Forecasts:
    """From each query's first k neighbours, or as many as it has learned to take."""
    if found.fitted.summary.method == "calibrated":
        return _calibrated(found, k)
    assert k is not None
    spec, details, used = found.fitted.spec, {}, found.used(k)
    near = weighted(found, k, spec.weights, used)
    if found.fitted.history.classes is None:
        names = [f"quantile_{level}" for level in spec.quantiles]
        details["std"] = deviations(near)
        details |= zip(names, quantiles(near, spec.quantiles).T, strict=True)
    details |= _diagnostics(found, near, used, k)
    return Forecasts(_plain(found, near, spec.shrinkage), used, details)


def estimate(found: Neighborhoods, setting: Setting) -> Floats | Votes:
    """The prediction alone, which is all that a grid's candidates need."""
    if found.fitted.summary.method == "calibrated":
        return Calibrated.of(found, setting).prediction()
    assert setting.k is not None
    near = weighted(found, setting.k, setting.weights, found.used(setting.k))
    return _plain(found, near, setting.shrinkage)


def chosen(found: Neighborhoods, k: int | None) -> tuple[WeightedNeighbors, Ints]:
    """The neighbours behind each forecast, and how many they are."""
    spec = found.fitted.spec
    if k is not None:
        return weighted(found, k, spec.weights, used := found.used(k)), used
    made = Calibrated.of(found, Setting(k, spec.weights, spec.shrinkage))
    return made.neighbors, made.used


def _plain(found: Neighborhoods, near: WeightedNeighbors, shrinkage: float) -> Floats | Votes:
    if (classes := found.fitted.history.classes) is not None:
        return vote(near, len(classes))
    values = ESTIMATORS[found.fitted.spec.aggregation](near)
    return (1 - shrinkage) * values + shrinkage * mean_targets(found) if shrinkage else values


def _calibrated(found: Neighborhoods, k: int | None) -> Forecasts:
    spec, details, votes = found.fitted.spec, {}, {}
    made = Calibrated.of(found, Setting(k, spec.weights, spec.shrinkage))
    if found.fitted.history.classes is None:
        details = made.ranges() | {
            "analogues": made.analogues[:, 0],
            "baseline": made.baseline[:, 0],
        }
    else:
        votes["analogue_probabilities"] = as_votes(made.analogues)
        votes["baseline_probabilities"] = as_votes(made.baseline)
    nearest = 1 if spec.episodes else PLAIN_K  # the neighbour whose distance tells the novelty
    details |= {"trust": made.trust, **_diagnostics(found, made.neighbors, made.used, k or nearest)}
    return Forecasts(made.prediction(), made.used, details, votes, made.by_query("outcomes"))


def _diagnostics(
    found: Neighborhoods, near: WeightedNeighbors, used: Ints, k: int
) -> dict[str, Floats]:
    spec, is_panel = found.fitted.spec, found.fitted.history.entity_names is not None
    key = ("effective_k", str(spec.horizon), is_panel and str(spec.target), used.tobytes())
    return {
        "effective_k": found.once(key, lambda: effective_k(near, found)),
        "novelty": found.once("novelty", lambda: novelty(found, k)),
    }

"""The forecasts that a model is scored against. Each uses only what was known at its time."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.forecast import Fitted, Neighborhoods, baselines, least_squares
from lookalike.report.words import BENCHMARK_NAMES
from lookalike.stats.losses import Losses

_EWMA = "ewma_11"  # a decay of 0.94, as in RiskMetrics
_HAR = ["volatility_1", "volatility_5", "volatility_21"]  # Corsi (2009)
_LEAST_HAR = 0.1  # of the mean: a line may cross zero


def of_numbers(found: Neighborhoods, positions: Ints) -> dict[str, Floats]:
    """`mean` comes first."""
    fitted, mean = found.fitted, baselines.mean_targets(found)
    latest = baselines.latest_labels(fitted, positions)
    made = {
        "mean": mean,
        "zero": np.zeros(len(mean)),
        "persistence": np.where(np.isnan(latest), mean, latest),
    }
    if len(fitted.summary.features) <= least_squares.MAX_FEATURES:
        made["least_squares"] = least_squares.least_squares(found)
    if is_volatility(fitted):
        measures = fitted.cache.get((fitted.token, "volatilities"), lambda: _volatilities(fitted))
        har = least_squares.on_columns(found, "har", measures[:, 1:], positions)
        made |= {"ewma": measures[positions, 0], "har": np.maximum(har, _LEAST_HAR * mean)}
    return made


def of_classes(found: Neighborhoods, positions: Ints, classes: int) -> dict[str, Losses]:
    fitted, rates = found.fitted, baselines.base_rates(found, classes)
    targets, latest = fitted.history.targets[positions], baselines.latest_labels(fitted, positions)
    mean = Losses.of_shares(rates.argmax(axis=1), rates, targets)
    return {
        "mean": mean,
        "majority": Losses.of_choices(mean.prediction, targets),
        "persistence": Losses.of_choices(
            np.where(np.isnan(latest), mean.prediction, latest), targets
        ),
    }


def is_volatility(fitted: Fitted) -> bool:
    return fitted.spec.states is not None and fitted.summary.target == "forward_volatility"


def own_forecasts(fitted: Fitted, names: list[str], positions: Ints) -> dict[str, Floats]:
    """The user's columns, by position. Each must cover most of these positions."""
    if not names:
        return {}
    if fitted.history.classes is not None:
        raise InvalidInputError(
            "`benchmarks` are forecasts of a number, not of a class; remove it."
        )
    columns = dict(zip(names, fitted.read(names).T, strict=True))
    for name, values in columns.items():
        if name in BENCHMARK_NAMES:
            raise InvalidInputError(f"A built-in benchmark is called {name!r}; rename the column.")
        if 2 * (empty := np.isnan(values[positions]).sum()) > len(positions):
            raise InvalidInputError(
                f"The benchmark {quoted(name)} is empty on {empty:,} of {len(positions):,} rows; "
                "give the `start` and `end` of the period that it covers."
            )
    return columns


def _volatilities(fitted: Fitted) -> Floats:
    """The EWMA, then HAR's measures, for which it stands in while the bars are too few."""
    measures = fitted.read([_EWMA, *_HAR])
    return np.where(np.isnan(measures), np.nan_to_num(measures[:, :1]), measures)

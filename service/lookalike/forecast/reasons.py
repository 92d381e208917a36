"""Why a query has no forecast, in words."""

import numpy as np
import polars as pl

from lookalike.arrays import Floats, Ints
from lookalike.errors import quoted
from lookalike.forecast.calibration import FEW_OUTCOMES
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.frames import series

_MISSING, _NO_FOLD, _FEW_ROWS, _FEW_SPACED, _TOO_FAR = range(5)
_CAUTION = pl.Series(
    "caution",
    [
        f"There is little history: earlier forecasts give fewer than {FEW_OUTCOMES} independent "
        "outcomes, so this one leans on the baseline, and its range on an assumed shape."
    ],
)


def reasons(found: Neighborhoods, k: int, used: Ints) -> pl.Series:
    """A sentence for each query that uses no neighbour; null for the others."""
    failed = np.flatnonzero(used == 0)
    if len(failed) == 0:
        return series.nulls("reason", len(used))
    fitted, ranges, groups = found.fitted, found.ranges, found.batch.groups[failed]
    lo, hi = fitted.layout.ranges(ranges.lo[failed], ranges.hi[failed], groups)
    absent = np.isnan(found.batch.values[failed]) & (not fitted.distance.fills)
    counts = found.counts[failed]
    cases = {
        _MISSING: (absent.any(axis=1), absent.argmax(axis=1)),
        _NO_FOLD: (found.fold_ids[failed] < 0, 0),
        _FEW_ROWS: (hi - lo < k, hi - lo),
        _FEW_SPACED: (counts < k, counts),
    }
    applies, numbers = zip(*cases.values(), strict=True)
    causes, figures = np.select(applies, list(cases), _TOO_FAR), np.select(applies, numbers, 0)
    keys, ids = np.unique(causes << 32 | figures, return_inverse=True)
    texts = [_sentence(found, k, *divmod(key, 2**32)) for key in keys.tolist()]
    places = np.full(len(used), -1)
    places[failed] = ids
    return series.pick(pl.Series("reason", texts), places)


def _sentence(found: Neighborhoods, k: int, cause: int, figure: int) -> str:
    fitted = found.fitted
    spec = fitted.spec
    if cause == _MISSING:
        name = quoted(fitted.summary.features[figure])
        return f"The state has no {name}; fill it, or fit with `missing` 'median'."
    if cause == _NO_FOLD:
        return "There is no fold as of this time: no labelled row was usable at the last cutoff."
    if cause == _FEW_ROWS:
        scope = f" with the query's {quoted(spec.within)}" if spec.within else ""
        scope += " of the query's bar length" if fitted.history.bar_lengths else ""
        if fitted.k is None and figure == 0:
            return f"No row{scope} was usable as of this time; add rows, or ask about a later one."
        return f"k={k} needs {k} usable rows{scope}, but there were {figure} as of this time."
    if cause == _FEW_SPACED and spec.episodes:
        return (
            f"k={k} needs {k} episodes {spec.episodes} apart and before the query, but only "
            f"{figure} were found; lower k or shorten `episodes`."
        )
    if cause == _FEW_SPACED:
        return f"k={k} needs {k} rows over {spec.spacing} bars apart, but only {figure} were found."
    if spec.max_distance is not None:
        return f"No usable row is within max_distance={spec.max_distance:g}."
    return "The distances are too large to compute; check the query's values and their units."


def cautions(outcomes: Floats) -> pl.Series:
    """A sentence for each calibrated forecast that had few independent outcomes to learn from."""
    few = outcomes < FEW_OUTCOMES
    if not few.any():
        return series.nulls("caution", len(outcomes))
    return series.pick(_CAUTION, np.where(few, 0, -1))

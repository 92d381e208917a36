"""The table of scalers. Each finds a centre and a spread per feature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lookalike.arrays import Floats
from lookalike.features.moments import Moments
from lookalike.features.ranks import sort_columns
from lookalike.specs.distance import Scaler

_SMALLEST_IQR = 10 * np.finfo(np.float64).eps  # as scikit-learn's RobustScaler


@dataclass(frozen=True)
class ScalerRule:
    """`fit(moments, rows)` gives centres and spreads that broadcast to (ranges, features)."""

    fit: Callable[[Moments, Floats], tuple[Floats, Floats]]
    reads_rows: bool = False  # if not, one call serves the moments of many ranges
    midranks: bool = False  # whether values are first replaced by their midranks among the rows
    keeps_constants: bool = False


def _identity(moments: Moments, _: Floats) -> tuple[Floats, Floats]:
    return np.zeros_like(moments.mean), np.ones_like(moments.mean)


def _quantile(moments: Moments, rows: Floats) -> tuple[Floats, Floats]:
    """Midranks stay counts and n is their spread, so that equal gaps tie exactly."""
    return np.zeros_like(moments.mean), np.full_like(moments.mean, len(rows))


def _robust(_: Moments, rows: Floats) -> tuple[Floats, Floats]:
    first, median, third = _quartiles(sort_columns(rows))[:, None]
    return median, np.where(third - first < _SMALLEST_IQR, 1.0, third - first)


SCALERS: dict[Scaler, ScalerRule] = {
    "standard": ScalerRule(lambda moments, _: (moments.mean, moments.std)),
    "robust": ScalerRule(_robust, reads_rows=True),
    "minmax": ScalerRule(lambda moments, _: (moments.low, moments.high - moments.low)),
    "none": ScalerRule(_identity, keeps_constants=True),
    "quantile": ScalerRule(_quantile, reads_rows=True, midranks=True),
    "rank": ScalerRule(_identity),  # its values were ranked in their own cross-sections
}


def medians(rows: Floats) -> Floats:
    """Each feature's median over the values present; 0 if it has none."""
    ordered = sort_columns(rows)
    sizes, features = (~np.isnan(ordered)).sum(axis=1), np.arange(len(ordered))
    middle = (ordered[features, (sizes - 1) // 2] + ordered[features, sizes // 2]) / 2
    return np.where(sizes > 0, middle, 0.0)


def _quartiles(ordered: Floats) -> Floats:
    """(3, d), interpolated linearly."""
    places = np.array([0.25, 0.5, 0.75]) * (ordered.shape[1] - 1)
    below, above = ordered[:, np.floor(places).astype(int)], ordered[:, np.ceil(places).astype(int)]
    return np.ascontiguousarray((below + (above - below) * (places % 1)).T)

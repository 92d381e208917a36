"""What is learned from a set of rows (fill values, scaler, whitening), and how it is applied.

Nothing here knows of time: the rows may be a fold or a single cross-section.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Mask
from lookalike.errors import InvalidInputError
from lookalike.features.columns import by_feature
from lookalike.features.metrics import matrix_root, unit_vectors, whitening
from lookalike.features.moments import Moments, moments_of
from lookalike.features.ranks import count_below, sort_columns
from lookalike.search import Metric
from lookalike.specs.models import MetricName, Scaler

_SMALLEST_SPREAD = 1e-150  # its inverse can still be squared
_SMALLEST_IQR = 10 * np.finfo(np.float64).eps  # as scikit-learn's RobustScaler


@dataclass(frozen=True, eq=False)
class Distance:
    """How distances are to be measured. Under `rank`, the values given are ranks already."""

    scaler: Scaler
    metric: MetricName
    weights: Floats  # (d,)
    root: Floats | None = None  # (d, d), of the given matrix
    fills: bool = False  # whether missing values take the median

    @classmethod
    def of(
        cls,
        features: Sequence[str],
        scaler: Scaler,
        metric: MetricName,
        weights: Mapping[str, float] | Sequence[float] | None = None,
        matrix: Sequence[Sequence[float]] | None = None,
        fills: bool = False,
    ) -> Self:
        """From a spec's fields, checked against its features."""
        if weights is None or isinstance(weights, Mapping):
            named = by_feature(weights or {}, features, "`feature_weights`")
            weights = [named.get(name, 1.0) for name in features]
        if len(weights) != len(features) or not any(weights):
            raise InvalidInputError(
                f"`feature_weights` needs a weight for each of the {len(features)} features, "
                "and at least one above 0."
            )
        root = None if matrix is None else matrix_root(matrix, len(features))
        return cls(scaler, metric, np.array(weights, np.float64), root, fills)

    @property
    def diagonal(self) -> bool:
        """Whether a distance is a norm of raw gaps, each times its feature's scale."""
        return self.metric in ("euclidean", "manhattan") and self.scaler != "quantile"

    def ignored(self, moments: Moments) -> Mask:
        """(f, d): the features that play no part in each range's distances."""
        if self.scaler == "none" and self.metric != "mahalanobis":
            return moments.low > moments.high  # no values at all
        return moments.constant

    def scales(self, moments: Moments) -> Floats:
        """(f, d) multipliers of gaps, for every scaler but `robust` and `quantile`."""
        if self.scaler == "standard":
            return self.over(moments.std, self.ignored(moments))
        spread = moments.high - moments.low if self.scaler == "minmax" else np.ones(1)
        return self.over(spread, self.ignored(moments))

    def over(self, spread: Floats, ignored: Mask) -> Floats:
        """The weights divided by `spread`, or 0 where ignored."""
        return self.weights * _inverse(spread, ignored)


@dataclass(frozen=True, eq=False)
class Transform:
    """Search `embed(rows)` for `embed(queries)` under `metric`, with `scales` if there are any."""

    metric: Metric
    scales: Floats | None  # (1, d)
    fill: Floats | None = None  # (d,)
    ladder: Floats | None = None  # (d, n), under `quantile`
    direction: tuple[Floats, Floats] | None = None  # centre and scale, under `cosine`

    @property
    def nbytes(self) -> int:
        arrays = (self.metric.mix, self.scales, self.fill, self.ladder, *(self.direction or ()))
        return sum(array.nbytes for array in arrays if array is not None)

    def embed(self, values: Floats) -> Floats:
        """(m, d) values as they are searched; the same array if nothing changes them."""
        if self.fill is not None:
            values = _filled(values, self.fill)
        if self.ladder is not None:
            values = count_below(self.ladder, values)
        return values if self.direction is None else unit_vectors(values, *self.direction)


def learn(rows: Floats, distance: Distance, moments: Moments | None = None) -> Transform:
    """Fit the distance to (n, d) rows, whose `moments` the caller may already have."""
    moments = moments or moments_of(rows)
    ignored = distance.ignored(moments)[0]
    fill = medians(rows) if distance.fills else None
    if fill is not None and np.isnan(moments.mean).any():
        rows = _filled(rows, fill)
        moments = moments_of(rows)
    ladder = sort_columns(rows) if distance.scaler == "quantile" else None
    if distance.metric == "mahalanobis":
        if ladder is not None:
            rows = count_below(ladder, rows)
            moments = moments_of(rows)
        standardise = _inverse(moments.std[0], ignored)
        root = whitening(rows, moments.mean[0], standardise)
        mix = (distance.weights * standardise)[:, None] * root
        return Transform(Metric("euclidean", mix), None, fill, ladder)
    center, spread = _center_and_spread(rows, distance.scaler, moments)
    scale = distance.over(spread, ignored)
    if distance.root is not None:
        return Transform(Metric("euclidean", scale[:, None] * distance.root), None, fill, ladder)
    if distance.metric == "cosine":
        return Transform(Metric("half_squared"), None, fill, ladder, (center, scale))
    return Transform(plain_metric(distance), scale[None], fill, ladder)


def plain_metric(distance: Distance) -> Metric:
    """The norm that a euclidean or manhattan distance takes of scaled gaps."""
    return Metric("manhattan" if distance.metric == "manhattan" else "euclidean")


def medians(rows: Floats) -> Floats:
    """Each feature's median over the values present; 0 if it has none."""
    ladder = sort_columns(rows)
    sizes, features = (~np.isnan(ladder)).sum(axis=1), np.arange(len(ladder))
    middle = (ladder[features, (sizes - 1) // 2] + ladder[features, sizes // 2]) / 2
    return np.where(sizes > 0, middle, 0.0)


def _center_and_spread(rows: Floats, scaler: Scaler, moments: Moments) -> tuple[Floats, Floats]:
    if scaler == "standard":
        return moments.mean[0], moments.std[0]
    if scaler == "minmax":
        return moments.low[0].copy(), moments.high[0] - moments.low[0]
    if scaler == "robust":
        first, median, third = _quartiles(sort_columns(rows))
        return median, np.where(third - first < _SMALLEST_IQR, 1.0, third - first)
    # Quantiles stay counts and 1 / n is their scale, so that equal gaps tie exactly.
    return np.zeros(rows.shape[1]), np.array([len(rows) if scaler == "quantile" else 1.0])


def _quartiles(ladder: Floats) -> Floats:
    """(3, d), interpolated linearly."""
    places = np.array([0.25, 0.5, 0.75]) * (ladder.shape[1] - 1)
    below, above = ladder[:, np.floor(places).astype(int)], ladder[:, np.ceil(places).astype(int)]
    return np.ascontiguousarray((below + (above - below) * (places % 1)).T)


def _inverse(spread: Floats, ignored: Mask) -> Floats:
    return np.where(ignored, 0.0, 1 / np.where(spread > _SMALLEST_SPREAD, spread, 1.0))


def _filled(values: Floats, fill: Floats) -> Floats:
    absent = np.isnan(values)
    return np.where(absent, fill, values) if absent.any() else values

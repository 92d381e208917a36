"""What is learned from a set of rows (fill values, scaler, whitening), and how it is applied.

Nothing here knows of time: the rows may be a fold or a single cross-section.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.errors import InvalidInputError
from lookalike.features.columns import by_feature
from lookalike.features.metrics import METRICS, MetricRule, matrix_root
from lookalike.features.moments import Moments, moments_of
from lookalike.features.ranks import midranks, sort_columns
from lookalike.features.scalers import SCALERS, ScalerRule, medians
from lookalike.search import Metric
from lookalike.specs.distance import DistanceSpec

_SMALLEST_SPREAD = 1e-150  # its inverse can still be squared


@dataclass(frozen=True, eq=False)
class Distance:
    """How distances are to be measured. Under `rank`, the values given are ranks already."""

    scaler: ScalerRule
    metric: MetricRule
    weights: Floats  # (d,)
    root: Floats | None  # (d, d), of the spec's matrix
    fills: bool  # whether missing values take the median

    @classmethod
    def of(cls, spec: DistanceSpec, features: Sequence[str], fills: bool) -> Self:
        """From a spec's fields, checked against its features."""
        weights = spec.feature_weights
        if weights is None or isinstance(weights, Mapping):
            named = by_feature(weights or {}, features, "`feature_weights`")
            weights = [named.get(name, 1.0) for name in features]
        if len(weights) != len(features) or not any(weights):
            raise InvalidInputError(
                f"`feature_weights` needs a weight for each of the {len(features)} features, "
                "and at least one above 0."
            )
        root = None if spec.matrix is None else matrix_root(spec.matrix, len(features))
        scaler, metric = SCALERS[spec.scaler], METRICS[spec.metric]
        return cls(scaler, metric, np.array(weights, np.float64), root, fills)

    @property
    def mixes(self) -> bool:
        """Whether the metric is more than a norm of the scaled gaps."""
        return bool(self.metric.root or self.metric.embed) or self.root is not None

    @property
    def diagonal(self) -> bool:
        """Whether a distance is a norm of raw gaps, each times its feature's scale."""
        return not (self.mixes or self.scaler.midranks)

    def ignored(self, moments: Moments) -> Mask:
        """(f, d): the features that play no part in each range's distances."""
        if self.scaler.keeps_constants and not self.metric.standardises:
            return moments.low > moments.high  # no values at all
        return moments.constant

    def scales(self, moments: Moments) -> Floats:
        """(f, d) multipliers of gaps, under a scaler that reads no rows."""
        _, spread = self.scaler.fit(moments, np.empty((0, len(self.weights))))
        return self.weights * _inverse(spread, self.ignored(moments))

    def midrank_scales(self, moments: Moments, sizes: Ints) -> Floats:
        """The same for gaps between midranks, in ranges of these sizes."""
        return self.weights * _inverse(sizes[:, None].astype(np.float64), self.ignored(moments))


@dataclass(frozen=True, eq=False)
class Transform:
    """Search `embed(rows)` for `embed(queries)` under `metric`, with `scales` if there are any."""

    metric: Metric
    scales: Floats | None  # (1, d)
    fill: Floats | None = None  # (d,)
    ordered: Floats | None = None  # (d, n): the sorted values that midranks are taken among
    last_step: Callable[[Floats], Floats] | None = None  # the metric's own

    @property
    def nbytes(self) -> int:
        arrays = (self.metric.mix, self.scales, self.fill, self.ordered)
        return sum(array.nbytes for array in arrays if array is not None)

    def embed(self, values: Floats) -> Floats:
        """(m, d) values as they are searched; the same array if nothing changes them."""
        if self.fill is not None:
            values = _filled(values, self.fill)
        if self.ordered is not None:
            values = midranks(self.ordered, values)
        return values if self.last_step is None else self.last_step(values)


def learn(rows: Floats, distance: Distance, moments: Moments | None = None) -> Transform:
    """Fit the distance to (n, d) rows, whose `moments` the caller may already have."""
    moments, scaler, metric = moments or moments_of(rows), distance.scaler, distance.metric
    ignored = distance.ignored(moments)[0]
    fill = medians(rows) if distance.fills else None
    if fill is not None and np.isnan(moments.mean).any():
        rows = _filled(rows, fill)
        moments = moments_of(rows)
    ordered = sort_columns(rows) if scaler.midranks else None
    if metric.standardises:
        scaler = SCALERS["standard"]
        if ordered is not None:
            rows = midranks(ordered, rows)
            moments = moments_of(rows)
    center, spread = (part[0].copy() for part in scaler.fit(moments, rows))
    inverse = _inverse(spread, ignored)
    scale = distance.weights * inverse
    root = metric.root(rows, center, inverse) if metric.root else distance.root
    if root is not None:
        return Transform(replace(metric.norm, mix=scale[:, None] * root), None, fill, ordered)
    if (embed := metric.embed) is not None:
        return Transform(metric.norm, None, fill, ordered, lambda x: embed(x, center, scale))
    return Transform(metric.norm, scale[None], fill, ordered)


def _inverse(spread: Floats, ignored: Mask) -> Floats:
    return np.where(ignored, 0.0, 1 / np.where(spread > _SMALLEST_SPREAD, spread, 1.0))


def _filled(values: Floats, fill: Floats) -> Floats:
    absent = np.isnan(values)
    return np.where(absent, fill, values) if absent.any() else values

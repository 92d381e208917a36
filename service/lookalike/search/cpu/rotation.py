"""The principal components of the weighed rows.

Turning rows and queries onto them keeps Euclidean distances and puts most of each in the first few
features. There a tree's boxes are tight, and a partial score rules most rows out.
"""

from dataclasses import replace

import numpy as np

from lookalike.runtime.jit import kernel
from lookalike.search.space import CLIP, Batch, Singles, Space

_SAMPLE = 4096
_OUTLYING = 6.0  # Beyond this many spreads, a bad tick would decide a component.


class Rotation:
    """For one vector of weights. `dimension` is the participation ratio of the variances."""

    def __init__(self, space: Space, weights: Singles) -> None:
        self.weights, width = weights, space.width
        sample = space.select(space.sampled(_SAMPLE)).clip(-_OUTLYING, _OUTLYING)
        sample = sample * weights.astype(np.float64)
        sample -= sample.mean(axis=0)
        variances, axes = np.linalg.eigh(sample.T @ sample)
        self._axes = np.ascontiguousarray(axes[:, ::-1], np.float32)
        self._weighed = self._axes * weights[:, None]
        self.dimension = float(variances.sum() ** 2 / (variances @ variances + 1e-300))
        # How far float32 products can move a row and a query, relative to their lengths.
        self.rounding = 2 * (width + 4) * width**0.5 * 2.0**-24

    def serves(self, batch: Batch) -> bool:
        return bool((batch.weights[batch.groups[0] : batch.groups[-1] + 1] == self.weights).all())

    def rows(self, values: Singles, features: int) -> Singles:
        """The first `features` components of rows in the float32 space."""
        turned = values @ self._weighed[:, :features]
        return turned.clip(-CLIP, CLIP, out=turned)

    def batch(self, batch: Batch) -> Batch:
        weights, groups = np.ones_like(self.weights)[None], np.zeros_like(batch.groups)
        return replace(
            batch, weights=weights, groups=groups, points=_turn(batch.points, self._axes)
        )


@kernel
def _turn(points: Singles, axes: Singles) -> Singles:
    """Not by BLAS, whose threads would spin on the cores that the search is about to need."""
    out = np.zeros(points.shape, np.float32)
    for i in range(len(points)):
        for j in range(len(axes)):
            value = points[i, j]
            for column in range(len(axes)):
                out[i, column] += value * axes[j, column]
        for column in range(len(axes)):
            out[i, column] = min(max(out[i, column], -CLIP), CLIP)
    return out

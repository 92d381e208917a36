"""The principal components of the weighed rows.

Turning rows and queries onto them keeps Euclidean distances and puts most of each in the first few
features. There a tree's boxes are tight, and a partial score rules most rows out.
"""

from dataclasses import replace

import numpy as np

from lookalike.runtime.jit import kernel
from lookalike.search.cpu.single import multiply_block
from lookalike.search.cpu.vectors import BLOCK, in_blocks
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
        axes = axes[:, ::-1].astype(np.float32)
        self._axes, self._weighed = in_blocks(axes.T, 0.0), axes * weights[:, None]
        self.dimension = float(variances.sum() ** 2 / (variances @ variances + 1e-300))
        # How far float32 products can move a row and a query, relative to their lengths.
        self.rounding = 2 * (width + 4) * width**0.5 * 2.0**-24

    def serves(self, batch: Batch) -> bool:
        return bool((batch.weights[batch.groups[0] : batch.groups[-1] + 1] == self.weights).all())

    def rows(self, values: Singles, features: int) -> Singles:
        """The first `features` components of rows in the float32 space."""
        turned: Singles = values @ self._weighed[:, :features]
        turned.clip(-CLIP, CLIP, out=turned)
        return turned

    def batch(self, batch: Batch) -> Batch:
        weights, groups = np.ones_like(self.weights)[None], np.zeros_like(batch.groups)
        points = _turn(batch.points, self._axes)[:, : len(self.weights)].clip(-CLIP, CLIP)
        return replace(batch, weights=weights, groups=groups, points=points)


@kernel
def _turn(points: Singles, axes: Singles) -> Singles:
    """Not by BLAS, whose threads would spin on the cores that the search is about to need."""
    out = np.empty((len(points), len(axes) * BLOCK), np.float32)
    for i in range(len(points)):
        for block in range(len(axes)):
            multiply_block(axes, block, points, i, out, (i * len(axes) + block) * BLOCK)
    return out

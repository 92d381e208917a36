"""The table of metrics. Each is a norm of gaps, after an optional change of the scaled features.

Sums run in a fixed order, not through BLAS, whose rounding changes with its thread count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.arrays import Floats
from lookalike.errors import InvalidInputError
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search import Metric
from lookalike.specs.distance import MetricName

_NEGLIGIBLE = 1e-12  # of the largest eigenvalue; rounding alone leaves smaller ones
_SCATTER_ROWS = 2**14


@dataclass(frozen=True)
class MetricRule:
    """`root(rows, center, scale)` is a matrix that multiplies scaled gaps, as the spec's own does
    under `matrix`. `embed(rows, center, scale)` gives the points to search in place of the rows.
    """

    norm: Metric
    root: Callable[[Floats, Floats, Floats], Floats] | None = None
    embed: Callable[[Floats, Floats, Floats], Floats] | None = None
    standardises: bool = False  # whatever the scaler


def matrix_root(matrix: Sequence[Sequence[float]], features: int) -> Floats:
    """R with R R' = matrix, so that sqrt(gap' matrix gap) is the length of gap R."""
    if len(matrix) != features or any(len(row) != features for row in matrix):
        raise InvalidInputError(
            f"`matrix` must be {features} by {features}: a row and a column for each feature."
        )
    given = np.array(matrix, np.float64)
    slack = 1e-9 * np.abs(given).max()
    values, vectors = np.linalg.eigh(given)
    if np.abs(given - given.T).max() > slack or values[0] < -slack:
        raise InvalidInputError(
            "`matrix` must be symmetric and positive semi-definite, as a covariance matrix or "
            "its inverse is; otherwise some distances would not exist."
        )
    root: Floats = vectors * np.sqrt(np.maximum(values, 0))
    return root


def whitening(rows: Floats, mean: Floats, scale: Floats) -> Floats:
    """R with R R' the pseudo-inverse of the correlation matrix; `scale` standardises the rows."""
    parts = threads.run(
        lambda start: _scatter(rows[start : start + _SCATTER_ROWS], mean, scale),
        range(0, len(rows), _SCATTER_ROWS),
    )
    values, vectors = np.linalg.eigh(sum(parts) / len(rows))
    kept = values > _NEGLIGIBLE * max(values[-1], 1)
    root: Floats = vectors * (kept / np.sqrt(np.where(kept, values, 1)))
    return root


@kernel
def _scatter(rows: Floats, mean: Floats, scale: Floats) -> Floats:
    size = len(mean)
    total, scores = np.zeros((size, size)), np.empty(size)
    for i in range(len(rows)):
        for j in range(size):
            scores[j] = (rows[i, j] - mean[j]) * scale[j]
        for j in range(size):
            score = scores[j]
            for other in range(size):
                total[j, other] += score * scores[other]
    return total


@kernel
def unit_vectors(rows: Floats, center: Floats, scale: Floats) -> Floats:
    """(n, d + 1): the direction of each scaled row.

    A zero vector points along the extra axis, which puts it at cosine distance 1 from every
    direction, as scikit-learn does, and at 0 from its duplicates.
    """
    size = len(center)
    out = np.empty((len(rows), size + 1))
    for i in range(len(rows)):
        largest = 0.0
        for j in range(size):
            out[i, j] = min(max((rows[i, j] - center[j]) * scale[j], -1e308), 1e308)
            largest = max(largest, abs(out[i, j]))
        out[i, size] = 0.0 if largest else 1.0
        if largest:
            squares = 0.0
            for j in range(size):
                out[i, j] /= largest  # so that squaring neither overflows nor underflows
                squares += out[i, j] * out[i, j]
            for j in range(size):
                out[i, j] /= np.sqrt(squares)
    return out


METRICS: dict[MetricName, MetricRule] = {
    "euclidean": MetricRule(Metric("euclidean")),
    "manhattan": MetricRule(Metric("manhattan")),
    "cosine": MetricRule(Metric("half_squared"), embed=unit_vectors),
    "mahalanobis": MetricRule(Metric("euclidean"), root=whitening, standardises=True),
    "matrix": MetricRule(Metric("euclidean")),
}

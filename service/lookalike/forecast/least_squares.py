"""The linear benchmark: least squares with an intercept on each fold's rows.

As in `features.moments`, blocks at fixed positions are summarised once and a fold merges its
blocks in order, so thousands of folds cost little more than one, and later rows change no rounding.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.moments import merge_blocks
from lookalike.forecast.folds import Folds
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel

MAX_FEATURES = 512  # a fold costs the cube of this
_BLOCK = 1024
_CELLS_AT_ONCE = 2**21
_FLAT = 1e-12  # of a feature's mean
_NEGLIGIBLE = 1e-12  # of the correlation matrix's largest eigenvalue


@dataclass(frozen=True, eq=False)
class _Lines:
    """(f, d + 1) means of the features and the target, and (f, d) slopes."""

    means: Floats
    slopes: Floats

    @property
    def nbytes(self) -> int:
        return self.means.nbytes + self.slopes.nbytes

    def at(self, values: Floats, ids: Ints) -> Floats:
        """Each row of values on its own line."""
        gaps = values - self.means[ids, :-1]
        return np.asarray(self.means[ids, -1] + np.einsum("ij,ij->i", gaps, self.slopes[ids]))


@dataclass(frozen=True, eq=False)
class _Blocks:
    """A *summary* is (d + 2, d + 1): the scatter matrix of features and target, then the means."""

    rows: Floats
    targets: Floats
    summaries: Floats

    @classmethod
    def of(cls, rows: Floats, targets: Floats) -> Self:
        summaries = np.empty((len(rows) // _BLOCK, rows.shape[1] + 2, rows.shape[1] + 1))
        threads.run(
            lambda part: _summarise_blocks(rows, targets, part.start, summaries[part]),
            threads.slices(len(summaries), 16),
        )
        return cls(rows, targets, summaries)

    @property
    def nbytes(self) -> int:
        return self.summaries.nbytes

    def lines(self, lo: Ints, hi: Ints) -> _Lines:
        def solve(part: slice) -> _Lines:
            merged = np.empty((len(lo[part]), *self.summaries.shape[1:]))
            _merge(self.rows, self.targets, self.summaries, lo[part], hi[part], merged)
            return _solve(merged, hi[part] - lo[part])

        step = max(1, min(256, _CELLS_AT_ONCE // self.summaries.shape[1] ** 2))
        return _joined(threads.run(solve, [slice(i, i + step) for i in range(0, len(lo), step)]))


def least_squares(found: Neighborhoods) -> Floats:
    """Each query's forecast from its fold's line; NaN without a fold."""
    folds, out = found.folds, np.full(len(found.fold_ids), np.nan)
    if len(folds.lo) == 0:
        return out
    fitted, served = folds.fitted, found.fold_ids >= 0
    history, ids, values = fitted.history, found.fold_ids[served], found.batch.values[served]
    if fitted.distance.fills and history.missing:
        lines = _joined([_filled_line(folds, fold) for fold in range(len(folds.lo))])
        fills = np.array([folds.transform(fold).fill for fold in range(len(folds.lo))])
        values = np.where(np.isnan(values), fills[ids], values)
    else:
        blocks = fitted.cache.get(
            (fitted.token, "scatter"),
            lambda: _Blocks.of(history.values[: history.count], history.targets),
        )
        lines = blocks.lines(folds.lo, folds.hi)
    out[served] = lines.at(values, ids)
    return out


def on_columns(found: Neighborhoods, name: str, values: Floats, positions: Ints) -> Floats:
    """The same for stored rows, on other columns: (all positions, any), with none missing."""
    fitted, folds, ids = found.fitted, found.folds, found.fold_ids
    if len(folds.lo) == 0:
        return np.full(len(ids), np.nan)
    history = fitted.history
    blocks = fitted.cache.get(
        (fitted.token, "scatter", name),
        lambda: _Blocks.of(np.ascontiguousarray(values[: history.count]), history.targets),
    )
    return np.where(ids >= 0, blocks.lines(folds.lo, folds.hi).at(values[positions], ids), np.nan)


def _filled_line(folds: Folds, fold: int) -> _Lines:
    """A fold that fills in its own medians can share no block with another."""
    fitted, lo, hi = folds.fitted, int(folds.lo[fold]), int(folds.hi[fold])

    def build() -> _Lines:
        start, fill = lo - lo % _BLOCK, folds.transform(fold).fill
        assert fill is not None
        rows = fitted.history.values[start:hi]
        blocks = _Blocks.of(np.where(np.isnan(rows), fill, rows), fitted.history.targets[start:])
        return blocks.lines(np.array([lo - start]), np.array([hi - start]))

    return fitted.cache.get((fitted.token, "line", lo, hi), build)


def _joined(parts: list[_Lines]) -> _Lines:
    means, slopes = [part.means for part in parts], [part.slopes for part in parts]
    return _Lines(np.concatenate(means), np.concatenate(slopes))


def _solve(summaries: Floats, sizes: Ints) -> _Lines:
    """Of the lines that fit equally well, the one with the smallest standardised slopes."""
    means, moments = summaries[:, -1].copy(), summaries[:, :-2] / sizes[:, None, None]
    std = np.sqrt(np.diagonal(moments, axis1=1, axis2=2))
    varies = std > np.maximum(_FLAT * np.abs(means[:, :-1]), 1e-150)
    scale = varies / np.where(varies, std, 1)
    correlations = moments[:, :, :-1] * scale[:, :, None] * scale[:, None, :]
    inverse = np.linalg.pinv(correlations, _NEGLIGIBLE, hermitian=True)
    return _Lines(means, scale * np.einsum("fij,fj->fi", inverse, moments[:, :, -1] * scale))


@kernel
def _summarise(source: tuple[Floats, Floats], start: int, stop: int, out: Floats) -> None:
    rows, targets = source
    size = rows.shape[1]
    means, gaps = np.zeros(size + 1), np.empty(size + 1)
    for i in range(start, stop):
        for j in range(size):
            means[j] += rows[i, j] - rows[start, j]
        means[size] += targets[i]
    for j in range(size):
        means[j] = rows[start, j] + means[j] / (stop - start)
    means[size] /= stop - start
    out[:] = 0.0
    for i in range(start, stop):
        for j in range(size):
            gaps[j] = rows[i, j] - means[j]
        gaps[size] = targets[i] - means[size]
        for j in range(size):
            gap = gaps[j]
            for other in range(size + 1):
                out[j, other] += gap * gaps[other]
    for j in range(size + 1):
        out[size + 1, j] = means[j]


@kernel
def _summarise_blocks(rows: Floats, targets: Floats, first: int, out: Floats) -> None:
    for i in range(len(out)):
        _summarise((rows, targets), (first + i) * _BLOCK, (first + i + 1) * _BLOCK, out[i])


@kernel
def _combine(total: Floats, part: Floats, before: int, share: float) -> None:
    size = total.shape[1]
    for j in range(size):
        gap = (part[size, j] - total[size, j]) * (before * share)
        for other in range(size):
            total[j, other] += part[j, other] + gap * (part[size, other] - total[size, other])
    for j in range(size):
        total[size, j] += (part[size, j] - total[size, j]) * share


@kernel
def _merge(rows: Floats, targets: Floats, blocks: Floats, lo: Ints, hi: Ints, out: Floats) -> None:
    merge_blocks(_summarise, _combine, (rows, targets), blocks, _BLOCK, lo, hi, out)

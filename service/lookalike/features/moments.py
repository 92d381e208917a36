"""Means, deviations and extremes of many ranges of rows, for about one pass over the rows.

Blocks at fixed positions are summarised once, and a range merges its blocks in order (Chan, Golub
and LeVeque, 1979), so its result depends on its own rows alone. Means are kept as offsets from a
range's first row, which keeps their precision when values share a large offset.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.runtime import threads
from lookalike.runtime.jit import inlined, kernel

_BLOCK = 512
_FIELDS = 5
_ANCHOR, _OFFSET, _SQUARES, _LOW, _HIGH = range(_FIELDS)
_FLAT = 1e-12


@dataclass(frozen=True, eq=False)
class Moments:
    """(f, d) arrays, a row per range. A missing value makes its mean NaN; extremes skip it."""

    mean: Floats
    std: Floats
    low: Floats
    high: Floats

    @property
    def nbytes(self) -> int:
        return _FIELDS * self.mean.nbytes

    @property
    def constant(self) -> Mask:
        """Features with no spread beyond rounding, or with no values at all."""
        return self.high - self.low <= _FLAT * np.maximum(np.abs(self.low), np.abs(self.high))


@dataclass(frozen=True, eq=False)
class Blocks:
    """(n, d) rows, with the summaries of their whole blocks."""

    rows: Floats
    summaries: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        summaries = np.empty((len(rows) // _BLOCK, _FIELDS, rows.shape[1]))
        threads.run(
            lambda part: _summarise_blocks(rows[part.start * _BLOCK :], summaries[part]),
            threads.slices(len(summaries), 64),
        )
        return cls(rows, summaries)

    def moments(self, lo: Ints, hi: Ints) -> Moments:
        """Of each range `[lo, hi)`; none may be empty."""
        out = np.empty((len(lo), _FIELDS, self.rows.shape[1]))
        threads.run(
            lambda part: _merge_ranges(self.rows, self.summaries, lo[part], hi[part], out[part]),
            threads.slices(len(lo), 32),
        )
        std = np.sqrt(out[:, _SQUARES] / (hi - lo)[:, None])
        return Moments(out[:, _ANCHOR] + out[:, _OFFSET], std, out[:, _LOW], out[:, _HIGH])


def moments_of(rows: Floats) -> Moments:
    """Of all the rows, as one range."""
    return Blocks.of(rows).moments(np.array([0]), np.array([len(rows)]))


@kernel
def _summarise(source: Floats, start: int, stop: int, out: Floats) -> None:
    rows = source[start:stop]
    anchor, offset, squares = out[_ANCHOR], out[_OFFSET], out[_SQUARES]
    low, high = out[_LOW], out[_HIGH]
    for j in range(len(anchor)):
        anchor[j], offset[j], squares[j], low[j], high[j] = rows[0, j], 0.0, 0.0, np.inf, -np.inf
    for i in range(len(rows)):
        for j in range(len(anchor)):
            value = rows[i, j]
            offset[j] += value - anchor[j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
    for j in range(len(anchor)):
        offset[j] /= len(rows)
    for i in range(len(rows)):
        for j in range(len(anchor)):
            gap = (rows[i, j] - anchor[j]) - offset[j]
            squares[j] += gap * gap


@kernel
def _summarise_blocks(rows: Floats, out: Floats) -> None:
    for block in range(len(out)):
        _summarise(rows, block * _BLOCK, (block + 1) * _BLOCK, out[block])


@kernel
def _combine(total: Floats, part: Floats, before: int, share: float) -> None:
    for j in range(total.shape[1]):
        gap = (part[_ANCHOR, j] - total[_ANCHOR, j]) + part[_OFFSET, j] - total[_OFFSET, j]
        total[_OFFSET, j] += gap * share
        total[_SQUARES, j] += part[_SQUARES, j] + gap * gap * (before * share)
        total[_LOW, j] = min(total[_LOW, j], part[_LOW, j])
        total[_HIGH, j] = max(total[_HIGH, j], part[_HIGH, j])


@inlined
def merge_blocks(
    summarise: Callable[[Any, int, int, Floats], None],
    combine: Callable[[Floats, Floats, int, float], None],
    source: Any,
    summaries: Floats,
    block: int,
    lo: Ints,
    hi: Ints,
    out: Floats,
) -> None:
    """Each range's summary: its first rows', combined in turn with whole blocks' and its last's.

    `combine` is given how many rows came before the part, and the part's share of all so far.
    """
    edge = np.empty(out.shape[1:])
    for i in range(len(lo)):
        start = min(hi[i], (lo[i] // block + 1) * block)
        summarise(source, lo[i], start, out[i])
        while start < hi[i]:
            size, before = min(block, hi[i] - start), start - lo[i]
            if size < block:
                summarise(source, start, hi[i], edge)
            part = summaries[start // block] if size == block else edge
            combine(out[i], part, before, size / (before + size))
            start += size


@kernel
def _merge_ranges(rows: Floats, summaries: Floats, lo: Ints, hi: Ints, out: Floats) -> None:
    merge_blocks(_summarise, _combine, rows, summaries, _BLOCK, lo, hi, out)

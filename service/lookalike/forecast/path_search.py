"""The search of a model with paths, whose points are made for one block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import Pool
from lookalike.features.paths import Paths
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.folds import FoldQueries
from lookalike.runtime import memory, threads
from lookalike.runtime.jit import kernel
from lookalike.search import Index, Neighbors

_MAX_BLOCK_CELLS = 2**24  # A pool of one such block keeps its index.
_MIN_BLOCK_CELLS = 2**20
_CELLS_PER_NEIGHBOR = 2**10  # Each block is ranked anew, so a large batch wants few of them.


@dataclass(frozen=True, eq=False)
class PathPool:
    """A pool with each path's points in place of its column."""

    fitted: Fitted
    paths: Paths
    pool: Pool
    fold: tuple[int, int] | None  # whose pool it is, unless it serves all

    def search(
        self, values: Floats, k: int, asked: FoldQueries, scales: Floats, scale_ids: Ints | None
    ) -> Neighbors:
        """As `Pool.search`, for queries whose columns are searched as these values."""
        assert asked.paths is not None
        queries, scales = np.hstack([asked.paths, values[:, self._others]]), self._scales(scales)
        lo, hi = self.pool.layout.ranges(asked.lo, asked.hi, asked.groups)
        found = None
        with memory.reserved("the paths' index", 12 * min(self._cells, _MAX_BLOCK_CELLS)):
            for start, index in self._blocks(int(lo.min()), int(hi.max()), len(queries) * k):
                first, last = (np.clip(end - start, 0, len(index.rows)) for end in (lo, hi))
                part = index.search(queries, k, first, last, scales, scale_ids)
                part.rows[part.rows >= 0] += start
                found = part if found is None else _merged(found, part)
        assert found is not None
        positions = self.pool.layout.positions(found.rows)
        return Neighbors(positions, found.distances, found.counts, found.device)

    @cached_property
    def _others(self) -> Ints:
        return np.delete(np.arange(self.pool.index.rows.shape[1]), list(self.paths.windows))

    @property
    def _cells(self) -> int:
        return len(self.pool.index.rows) * (self.paths.width + len(self._others))

    def _scales(self, scales: Floats) -> Floats:
        """A path's gaps count as those of one standardised feature do."""
        distance, lengths = self.fitted.distance, self.paths.lengths
        own = distance.weights[list(self.paths.windows)] / lengths ** (
            1 / distance.metric.norm.norm
        )
        return np.hstack([np.tile(own.repeat(lengths), (len(scales), 1)), scales[:, self._others]])

    def _blocks(self, first: int, last: int, neighbors: int) -> Iterator[tuple[int, Index]]:
        """Indexes that cover these rows, with where each starts. Each overwrites the last."""
        count, width = len(self.pool.index.rows), self.paths.width + len(self._others)
        if self._cells <= _MAX_BLOCK_CELLS:
            key = (self.fitted.token, "paths", self.fold, self.pool.layout.start, count)
            yield 0, self.fitted.cache.get(key, lambda: self._index(0, np.empty((count, width))))
            return
        cells = min(max(_MIN_BLOCK_CELLS, neighbors * _CELLS_PER_NEIGHBOR), _MAX_BLOCK_CELLS)
        first, last = min(first, count - 1), max(last, min(first + 1, count))
        rows = np.empty((min(cells // width, last - first), width))
        for start in range(first, last, len(rows)):
            yield start, self._index(start, rows[: last - start])

    def _index(self, start: int, rows: Floats) -> Index:
        stop, width = start + len(rows), self.paths.width
        positions = self.pool.layout.positions(np.arange(start, stop))
        self.paths.write(self.fitted.history.bars[positions], rows)
        rows[:, width:] = self.pool.index.rows[start:stop, self._others]
        return Index(rows, self.pool.index.metric, self.fitted.backend)


def _merged(early: Neighbors, late: Neighbors) -> Neighbors:
    rows, distances = np.empty_like(early.rows), np.empty_like(early.distances)

    def task(part: slice) -> None:
        given = ((one.rows[part], one.distances[part]) for one in (early, late))
        _merge(next(given), next(given), rows[part], distances[part])

    threads.run(task, threads.slices(len(rows), 2**16 // rows.shape[1]))
    counts = np.minimum(early.counts + late.counts, rows.shape[1])
    return Neighbors(rows, distances, counts, early.device if late.device == "cpu" else late.device)


@kernel
def _merge(
    early: tuple[Ints, Floats], late: tuple[Ints, Floats], rows: Ints, distances: Floats
) -> None:
    """The early rows win ties, and padding loses even to a distance that overflowed."""
    for i in range(len(rows)):
        a = b = 0
        for j in range(rows.shape[1]):
            if early[0][i, a] >= 0 and early[1][i, a] <= late[1][i, b]:
                rows[i, j], distances[i, j], a = early[0][i, a], early[1][i, a], a + 1
            else:
                rows[i, j], distances[i, j], b = late[0][i, b], late[1][i, b], b + 1

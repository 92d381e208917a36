"""Searchable runs of a model's rows, addressed by position and group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Codes, Floats, Ints
from lookalike.search import Index, Neighbors

_GROUP = 2**32  # more than any position


@dataclass(frozen=True, eq=False)
class GroupOrder:
    """The order in which positions `[start, stop)` are searched.

    With `within` each group's rows come together, so that a query's rows are still one range.
    """

    start: int
    stop: int
    keys: Ints | None  # ascending; group * _GROUP + position

    @classmethod
    def of(cls, groups: Codes | None, start: int, stop: int) -> Self:
        if groups is None:
            return cls(start, stop, None)
        positions = start + np.argsort(groups[start:stop], kind="stable")
        return cls(start, stop, groups[positions].astype(np.int64) * _GROUP + positions)

    def arrange(self, values: Floats) -> Floats:
        """Values by position, in this order."""
        if self.keys is None:
            return values[self.start : self.stop]
        return values.take(self.keys & (_GROUP - 1), axis=0)

    def ranges(self, lo: Ints, hi: Ints, groups: Ints) -> tuple[Ints, Ints]:
        """Where each group's positions in `[lo, hi)` lie. Group -1 has none."""
        if self.keys is None:
            return lo - self.start, hi - self.start
        first = self.keys.searchsorted(groups * _GROUP + lo)
        return first, np.where(groups < 0, first, self.keys.searchsorted(groups * _GROUP + hi))

    def positions(self, places: Ints) -> Ints:
        """Undo this order; -1 stays -1."""
        if self.keys is None:
            return np.where(places < 0, -1, places + self.start) if self.start else places
        return np.where(places < 0, -1, self.keys[places] & (_GROUP - 1))

    def group_starts(self) -> Ints:
        """Where each group begins, then the end."""
        size = self.stop - self.start
        if self.keys is None:
            return np.array([0, size])
        return np.array([0, *(np.flatnonzero(np.diff(self.keys // _GROUP)) + 1), size])


@dataclass(frozen=True, eq=False)
class Pool:
    """An index of rows in the order of `layout`."""

    layout: GroupOrder
    index: Index

    @property
    def nbytes(self) -> int:
        """Without the rows, if they are only a view of the model's."""
        keys, rows = self.layout.keys, self.index.rows
        shared = 0 if rows.base is None else rows.nbytes
        return self.index.nbytes - shared + (0 if keys is None else keys.nbytes)

    def search(
        self,
        points: Floats,
        k: int,
        lo: Ints,
        hi: Ints,
        groups: Ints,
        scales: Floats | None,
        scale_ids: Ints | None = None,
    ) -> Neighbors:
        """As `Index.search`, with positions for rows."""
        found = self.index.search(points, k, *self.layout.ranges(lo, hi, groups), scales, scale_ids)
        positions = self.layout.positions(found.rows)
        return Neighbors(positions, found.distances, found.counts, found.device)


def by_id(ids: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct id, with the places that have it."""
    if len(ids):
        order = np.argsort(ids, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
            yield int(ids[members[0]]), members


def nothing_found(size: int, k: int) -> Neighbors:
    """A result to fill in with `record`."""
    rows, distances = np.full((size, k), -1), np.full((size, k), np.inf)
    return Neighbors(rows, distances, np.zeros(size, np.int64), "cpu")


def record(found: Neighbors, members: Ints, part: Neighbors, device: str) -> str:
    """Write some queries' results into `found`. Returns the device to report: a GPU, if any."""
    found.rows[members], found.distances[members] = part.rows, part.distances
    found.counts[members] = part.counts
    return device if part.device == "cpu" else part.device

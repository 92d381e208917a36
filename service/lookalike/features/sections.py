"""The cross-section of each stored time, and a value's rank in it: the `rank` scaler."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.ranks import midranks, midranks_by_section, sort_columns
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf

_SWEPT_AT_ONCE = 2**14  # queries; the rows that they meet then stay in the cache


@dataclass(frozen=True, eq=False)
class _Carried:
    """Rows that stay in several cross-sections, `[first, stop)`, by `first`.

    A sorted copy for each section would be quadratic when every row has a time of its own.
    """

    values: Floats  # (n, d)
    first: Ints
    stop: Ints

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + 2 * self.first.nbytes

    def add(self, values: Floats, sections: Ints, places: Floats, sizes: Ints) -> None:
        """Count these rows into the midranks of (m, d) values, and into their sections' sizes."""
        order = np.argsort(sections, kind="stable")

        def sweep(start: int) -> None:
            some = order[start : start + _SWEPT_AT_ONCE]
            more_places, more_sizes = self._count(values[some], sections[some])
            places[some] += more_places
            sizes[some] += more_sizes

        threads.run(sweep, range(0, len(order), _SWEPT_AT_ONCE))

    def _count(self, values: Floats, sections: Ints) -> tuple[Floats, Ints]:
        begun = self.first.searchsorted(sections[-1], "right")
        met = np.flatnonzero(self.stop[:begun] > sections[0])
        enters, leaves = (sections.searchsorted(ends[met]) for ends in (self.first, self.stop))
        stays = enters < leaves
        rows, enters, leaves = self.values[met[stays]], enters[stays], leaves[stays]
        ordered = sort_columns(rows)
        theirs, own = (_keys(midranks(ordered, each)) for each in (rows, values))
        return _sweep(theirs, own, enters, leaves, leaves.argsort())


@dataclass(frozen=True, eq=False)
class RankedSections:
    """The values of each time's cross-section, of all its rows, labelled or not."""

    times: Ints  # (s,) ascending
    starts: Ints  # (s,) where each time's values start
    sizes: Ints  # (s, d) how many of its values are not missing
    ordered: Floats  # (d, n) of the rows that are in their own time's section alone
    carried: _Carried

    @classmethod
    def of(cls, values: Floats, times: Ints, until: Ints | None = None) -> Self:
        """A row is in the section of its own time, and of each later stored one before `until`."""
        order = np.argsort(times, kind="stable")
        new = np.r_[True, np.diff(times[order]) != 0][: len(order)]
        distinct, first = times[order[new]], new.cumsum() - 1
        stop = first + 1 if until is None else distinct.searchsorted(until[order])
        stays = stop > first + 1
        carried = _Carried(values[order[stays]], first[stays], stop[stays])
        order, starts = order[~stays], first[~stays].searchsorted(np.arange(len(distinct) + 1))
        ordered, sizes = _sorted_sections(values, order, starts)
        return cls(distinct, starts[:-1], sizes, ordered, carried)

    @property
    def nbytes(self) -> int:
        return self.ordered.nbytes + self.sizes.nbytes + 2 * self.times.nbytes + self.carried.nbytes

    def rank(self, values: Floats, as_of: Ints) -> Floats:
        """`(below + equal / 2) / n` in the latest cross-section as of each row's time.

        A value with nothing to be compared with takes the middle; a missing one stays missing.
        """
        # No row is usable before the first time, so such a query's rank is never used.
        sections = np.maximum(np.searchsorted(self.times, as_of, side="right") - 1, 0)
        places = midranks_by_section(self.ordered, self.starts, self.sizes, sections, values)
        sizes = self.sizes[sections]
        if len(self.carried.first):
            self.carried.add(values, sections, places, sizes)
        places[sizes == 0] += 0.5
        places /= np.maximum(sizes, 1, out=sizes)
        return places


def _sorted_sections(values: Floats, order: Ints, starts: Ints) -> tuple[Floats, Ints]:
    """(d, n) values, sorted within each section, and (s, d) counts of those not missing."""
    ordered, filled = np.empty((values.shape[1], len(order))), np.diff(starts) > 0
    for start, stop in pairwise([*starts[:-1][filled], len(order)]):
        ordered[:, start:stop] = np.sort(values[order[start:stop]].T)
    sizes = np.zeros((len(filled), len(ordered)), np.int64)
    present = ~np.isnan(ordered)
    sizes[filled] = np.add.reduceat(present, starts[:-1][filled], axis=1, dtype=np.int64).T
    return ordered, sizes


def _keys(places: Floats) -> Ints:
    """(d, m) whole numbers that compare as the values do, from 1; 0 for a missing value."""
    return np.nan_to_num(2 * places.T + 1).astype(np.int64, order="C")


@kernel
def _sweep(
    rows: Ints, queries: Ints, enters: Ints, leaves: Ints, by_leaving: Ints
) -> tuple[Floats, Ints]:
    """A row counts for the queries `[enters, leaves)`. A Fenwick tree holds those that do."""
    features, count = rows.shape
    places, sizes = np.empty(queries.shape[::-1]), np.empty(queries.shape[::-1], np.int64)
    for feature in range(features):
        keys, tree = rows[feature], np.zeros(2 * count + 2, np.int64)
        entered = left = size = 0
        for i in range(queries.shape[1]):
            while entered < count and enters[entered] <= i:
                size, entered = size + _add(tree, keys[entered], 1), entered + 1
            while left < count and leaves[by_leaving[left]] <= i:
                size, left = size + _add(tree, keys[by_leaving[left]], -1), left + 1
            key = queries[feature, i]
            places[i, feature] = (_total(tree, key - 1) + _total(tree, key)) / 2
            sizes[i, feature] = size
    return places, sizes


@leaf
def _add(tree: Ints, key: int, change: int) -> int:
    if key == 0:
        return 0
    while key < len(tree):
        tree[key] += change
        key += key & -key
    return change


@leaf
def _total(tree: Ints, key: int) -> int:
    total = 0
    while key > 0:
        total += tree[key]
        key &= key - 1
    return total

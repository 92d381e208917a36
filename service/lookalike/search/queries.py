"""A batch of queries, and how to share it among threads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads


class Queries(NamedTuple):
    """Some of a search's queries. The i-th is `points[slots[i]]`; it looks among rows
    `[lo[i], hi[i])` and multiplies gaps by `scales[scale_ids[i]]`.

    Picking queries copies no points, and their results are written in place, by slot.
    """

    points: Floats  # (all queries, features)
    scales: Floats  # (scales, features)
    slots: Ints
    lo: Ints
    hi: Ints
    scale_ids: Ints

    def pick(self, which: slice | Ints) -> "Queries":
        points, scales, slots, lo, hi, ids = self
        return Queries(points, scales, slots[which], lo[which], hi[which], ids[which])


class Found(NamedTuple):
    """The nearest rows and their distances, each (all queries, k), padded with -1 and infinity."""

    rows: Ints
    distances: Floats

    @classmethod
    def empty(cls, queries: int, k: int) -> "Found":
        both = np.empty((2, queries, k))  # One allocation is sooner large enough for huge pages.
        return cls(both[0].view(np.int64), both[1])


def share(costs: Ints, parts: int) -> list[slice]:
    """Cut the queries into at most `parts` consecutive slices of about equal cost."""
    if parts <= 1:
        return [slice(0, len(costs))]
    spent = np.cumsum(costs + 1)
    cuts = np.searchsorted(spent, np.arange(parts + 1) * (spent[-1] / parts - 1e-3), side="right")
    cuts[-1] = len(costs)
    return [slice(*ends) for ends in pairwise(cuts.tolist()) if ends[0] < ends[1]]


def useful_threads(work: int, least: int) -> int:
    """How many threads can each have `least` of the work, so as to repay waking them."""
    return max(1, min(threads.count(), work // least))


def narrow(lo: Ints, hi: Ints, part: int, parts: int) -> tuple[Ints, Ints]:
    """Each range's share of one of `parts` equal stretches of the rows that the ranges span."""
    if parts == 1:
        return lo, hi
    first, last = int(lo.min()), int(hi.max())
    start, stop = (first + (last - first) * i // parts for i in (part, part + 1))
    return np.minimum(np.maximum(lo, start), stop), np.minimum(np.maximum(hi, start), stop)

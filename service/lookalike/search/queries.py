"""A batch of queries, and how to share it among threads."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lookalike import threads
from lookalike.search.metric import Floats, Integers


@dataclass(frozen=True)
class Queries:
    """Query i looks among rows `[lo[i], hi[i])` and multiplies gaps by `scales[scale_ids[i]]`."""

    points: Floats  # (queries, features)
    lo: Integers
    hi: Integers
    scales: Floats  # (scales, features)
    scale_ids: Integers

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: slice | Integers) -> "Queries":
        return Queries(
            self.points[which], self.lo[which], self.hi[which], self.scales, self.scale_ids[which]
        )


def share(costs: Integers, parts: int) -> list[slice]:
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


def narrow(lo: Integers, hi: Integers, part: int, parts: int) -> tuple[Integers, Integers]:
    """Each range's share of one of `parts` equal stretches of the rows that the ranges span."""
    if parts == 1:
        return lo, hi
    first, last = int(lo.min()), int(hi.max())
    start, stop = (first + (last - first) * i // parts for i in (part, part + 1))
    return np.minimum(np.maximum(lo, start), stop), np.minimum(np.maximum(hi, start), stop)

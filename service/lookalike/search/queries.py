"""A batch of queries, and how to share it among threads."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lookalike import threads
from lookalike.compiled import kernel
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


@kernel
def tile_up(groups: Integers, lo: Integers, hi: Integers, size: int) -> Integers:
    """Cut each group of adjacent queries into tiles of at most `size`.

    A tile is: its first query, its end, its least lo, greatest hi, greatest lo and least hi.
    """
    plan, t = np.empty((len(groups), 6), np.int64), -1
    for q in range(len(groups)):
        if q == 0 or groups[q] != groups[q - 1] or q - plan[t, 0] == size:
            t += 1
            plan[t, 0], plan[t, 2], plan[t, 3], plan[t, 4], plan[t, 5] = q, lo[q], 0, 0, hi[q]
        plan[t, 1] = q + 1
        plan[t, 2], plan[t, 3] = min(plan[t, 2], lo[q]), max(plan[t, 3], hi[q])
        plan[t, 4], plan[t, 5] = max(plan[t, 4], lo[q]), min(plan[t, 5], hi[q])
    return plan[: t + 1]

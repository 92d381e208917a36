"""Where values stand among others: the `quantile` and `rank` scalers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import inlined, kernel

_THREAD_CELLS = 2**15


def sort_columns(rows: Floats) -> Floats:
    """The (d, n) *ladder* of (n, d) rows: each feature's values in order, missing ones last."""
    ladder = np.array(rows.T, order="C")
    parts = threads.slices(len(ladder), -(-_THREAD_CELLS // max(1, len(rows))))
    threads.run(lambda part: ladder[part].sort(), parts)
    return ladder


def count_below(ladder: Floats, values: Floats) -> Floats:
    """`below + equal / 2` for each of the (m, d) values, on a ladder with nothing missing."""
    sizes = np.full((1, len(ladder)), ladder.shape[1])
    return _places(ladder, np.zeros(1, np.int64), sizes, np.zeros(len(values), np.int64), values)


@dataclass(frozen=True, eq=False)
class RankedSections:
    """A ladder for each time, of all rows stored at that time, labelled or not."""

    times: Ints  # (s,) ascending
    starts: Ints  # (s,) where each time's ladder starts
    sizes: Ints  # (s, d) how many of its values are not missing
    ladder: Floats  # (d, n)

    @classmethod
    def of(cls, values: Floats, times: Ints) -> Self:
        order = np.argsort(times, kind="stable")
        distinct, starts = np.unique(times[order], return_index=True)
        ladder = np.empty(values.shape[::-1])
        for start, stop in pairwise([*starts, len(times)]):
            ladder[:, start:stop] = np.sort(values[order[start:stop]].T)
        sizes = np.add.reduceat(~np.isnan(ladder), starts, axis=1, dtype=np.int64)
        return cls(distinct, starts, np.ascontiguousarray(sizes.T), ladder)

    @property
    def nbytes(self) -> int:
        return self.ladder.nbytes + self.sizes.nbytes + 2 * self.times.nbytes

    def rank(self, values: Floats, as_of: Ints) -> Floats:
        """`(below + equal / 2) / n` in the latest cross-section as of each row's time.

        A value with nothing to be compared with takes the middle; a missing one stays missing.
        """
        # No row is usable before the first time, so such a query's rank is never used.
        sections = np.maximum(np.searchsorted(self.times, as_of, side="right") - 1, 0)
        places = _places(self.ladder, self.starts, self.sizes, sections, values)
        places /= np.maximum(self.sizes, 1)[sections]
        places[(self.sizes == 0)[sections]] += 0.5
        return places


def _places(ladder: Floats, starts: Ints, sizes: Ints, sections: Ints, values: Floats) -> Floats:
    out = np.empty(values.shape)
    threads.run(
        lambda part: _place(ladder, starts, sizes, sections[part], values[part], out[part]),
        threads.slices(len(values), _THREAD_CELLS // values.shape[1]),
    )
    return out


@kernel
def _place(
    ladder: Floats, starts: Ints, sizes: Ints, sections: Ints, values: Floats, out: Floats
) -> None:
    for feature in range(values.shape[1]):
        line = ladder[feature]
        for i in range(len(values)):
            value, start = values[i, feature], starts[sections[i]]
            stop = start + sizes[sections[i], feature]
            below = _bisect(line, start, stop, value, False)
            through = below + (below < stop and line[below] == value)
            if through < stop and line[through] == value:
                through = _bisect(line, through, stop, value, True)
            out[i, feature] = (below + through) / 2 - start if value == value else np.nan


@inlined
def _bisect(line: Floats, start: int, stop: int, value: float, inclusive: bool) -> int:
    size = stop - start
    while size > 0:
        half = size >> 1
        seen = line[np.uint64(start + half)]
        start += (size - half) * (seen <= value if inclusive else seen < value)
        size = half
    return start

"""Chart shapes. `path_N` is the last N log prices, less their mean and over their deviation.

It takes one column of a model's rows, which holds the path's last point and is missing where the
path is. The N points are made from the prices when a search needs them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.specs.distance import DistanceSpec

MAX_POINTS = 4096  # of all of a model's paths
_NAME = re.compile(r"path_([1-9][0-9]{0,7})")
_TASK_CELLS = 2**17


def is_path(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def length_of(name: str) -> int:
    return int(name.removeprefix("path_"))


def check(names: Sequence[str], spec: DistanceSpec, fills: bool) -> None:
    """Refuse settings under which these paths have no meaning."""
    lengths = list(map(length_of, names))
    if min(lengths) < 3 or sum(lengths) > MAX_POINTS:
        raise InvalidInputError(
            f"A path needs at least 3 bars, and a model's paths at most {MAX_POINTS:,} in all; "
            f"change {', '.join(names[:5])}."
        )
    if spec.metric not in ("euclidean", "manhattan"):
        raise InvalidInputError(
            f"{names[0]} needs the `metric` 'euclidean' or 'manhattan', not {spec.metric!r}. "
            "Under 'euclidean' it already ranks by correlation."
        )
    if fills:
        raise InvalidInputError(
            f"{names[0]} is a shape, and has no median to fill in; set `missing` to 'drop'."
        )


@dataclass(frozen=True, eq=False)
class Windows:
    """Runs of `length` log prices. Those that lack a price, or never move, have no shape."""

    logs: Floats
    length: int
    ends: Ints  # (n,) the place of each window's last price; -1 for none
    moments: Floats  # (n, 2): its mean less its last price, and 1 over its deviation; or NaN

    @classmethod
    def of(cls, logs: Floats, length: int, ends: Ints) -> Self:
        moments = np.empty((len(ends), 2))
        parts = threads.slices(len(ends), _TASK_CELLS // length)
        threads.run(lambda part: _measure(logs, length, ends[part], moments[part]), parts)
        return cls(logs, length, ends, moments)

    @classmethod
    def rolling(cls, logs: Floats, length: int, age: Ints) -> Self:
        """The window that ends at each bar. `age` counts an entity's bars from 0."""
        return cls.of(logs, length, np.where(age >= length - 1, np.arange(len(age)), -1))

    @classmethod
    def given(cls, prices: Floats) -> Self:
        """Of (m, length) positive prices."""
        count, length = prices.shape
        return cls.of(np.log(prices).ravel(), length, np.arange(1, count + 1) * length - 1)

    @property
    def nbytes(self) -> int:
        return self.logs.nbytes + self.ends.nbytes + self.moments.nbytes

    @property
    def last_points(self) -> Floats:
        return -self.moments[:, 0] * self.moments[:, 1]

    def pick(self, places: Ints) -> "Windows":
        """Place -1 gives a window with no shape."""
        ends = np.where(places < 0, -1, self.ends[places])
        return Windows(self.logs, self.length, ends, self.moments.take(places, axis=0))

    def write(self, places: Ints, out: Floats, column: int) -> None:
        """Put the points of the windows at these places into `out`, from that column on."""
        _write(self.logs, self.length, self.ends, self.moments, places, out, column)


@dataclass(frozen=True, eq=False)
class Paths:
    """A model's paths, by their columns among its features."""

    windows: Mapping[int, Windows]

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self.windows.values())

    @cached_property
    def lengths(self) -> Ints:
        return np.array([one.length for one in self.windows.values()])

    @cached_property
    def width(self) -> int:
        return int(self.lengths.sum())

    def points(self, places: Ints) -> Floats:
        """(m, width): each path's points in turn; NaN for one with no shape."""
        out = np.empty((len(places), self.width))
        self.write(places, out)
        return out

    def write(self, places: Ints, out: Floats) -> None:
        """Put `points` into the first columns of `out`."""
        columns = (self.lengths.cumsum() - self.lengths).tolist()

        def task(part: slice) -> None:
            for one, column in zip(self.windows.values(), columns, strict=True):
                one.write(places[part], out[part], column)

        threads.run(task, threads.slices(len(places), _TASK_CELLS // self.width))


@kernel
def _measure(logs: Floats, length: int, ends: Ints, out: Floats) -> None:
    """Gaps are from the last price, so that a flat window has exactly no deviation."""
    for i in range(len(ends)):
        out[i, 0] = out[i, 1] = np.nan
        if ends[i] < 0:
            continue
        window, last = logs[ends[i] + 1 - length : ends[i] + 1], logs[ends[i]]
        total = squares = 0.0
        for j in range(length):
            gap = window[j] - last
            total, squares = total + gap, squares + gap * gap
        # One gap is 0, so the variance is at least 1 / length of the mean square: little cancels.
        mean = total / length
        if squares > 0:
            out[i, 0], out[i, 1] = mean, 1 / np.sqrt(squares / length - mean * mean)


@kernel
def _write(
    logs: Floats, length: int, ends: Ints, moments: Floats, places: Ints, out: Floats, column: int
) -> None:
    for i in range(len(places)):
        end, points = ends[places[i]], out[i, column : column + length]
        if end < 0:
            points[:] = np.nan
            continue
        window, last = logs[end + 1 - length : end + 1], logs[end]
        mean, inverse = moments[places[i], 0], moments[places[i], 1]
        for j in range(length):
            points[j] = (window[j] - last - mean) * inverse

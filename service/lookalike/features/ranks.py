"""Midranks, `below + equal / 2`: what the `quantile` and `rank` scalers and percentiles use."""

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf

_THREAD_CELLS = 2**15
_CELLS_AT_ONCE = 2**16
_ABREAST = 32
_LAST = np.iinfo(np.int64).max


def sort_columns(rows: Floats) -> Floats:
    """(d, n), from (n, d) rows: each feature's values in order, missing ones last."""
    ordered = np.array(rows.T, order="C")
    parts = threads.slices(len(ordered), -(-_THREAD_CELLS // max(1, len(rows))))
    threads.run(lambda part: ordered[part].sort(), parts)
    return ordered


def midranks(ordered: Floats, values: Floats) -> Floats:
    """Of each of the (m, d) values, among (d, n) sorted values; the missing count for nothing."""
    first = np.zeros(len(values), np.int64)
    return midranks_by_section(ordered, np.zeros(1, np.int64), _present(ordered), first, values)


def percentiles(rows: Floats, values: Floats) -> Floats:
    """The midranks of (m, d) values as shares of the (n, d) rows that are not missing, or NaN."""
    ordered = sort_columns(rows)
    sizes = _present(ordered)
    return midranks(ordered, values) / np.where(sizes > 0, sizes, np.nan)


def _present(ordered: Floats) -> Ints:
    """(1, d): how many of each feature's sorted values are not missing."""
    if not np.isnan(ordered[:, -1:]).any():
        return np.full((1, len(ordered)), ordered.shape[1])
    return np.array([[line.searchsorted(np.nan) for line in ordered]])


def midranks_by_section(
    ordered: Floats, starts: Ints, sizes: Ints, sections: Ints, values: Floats
) -> Floats:
    """Of each of the (m, d) values, among the `sizes` sorted values from its section's start."""
    out = np.empty(values.shape)
    threads.run(
        lambda part: _search_sorted(
            ordered, starts, sizes, sections[part], values[part], out[part]
        ),
        threads.slices(len(values), _THREAD_CELLS // values.shape[1]),
    )
    return out


@kernel
def _search_sorted(
    ordered: Floats, starts: Ints, sizes: Ints, sections: Ints, values: Floats, out: Floats
) -> None:
    places, wanted, first = np.empty(_ABREAST, np.uint64), np.empty(_ABREAST), 0
    while first < len(values):
        section, count = sections[first], 1
        while count < min(_ABREAST, len(values) - first) and sections[first + count] == section:
            count += 1
        for feature in range(values.shape[1]):
            line = ordered[feature, starts[section] : starts[section] + sizes[section, feature]]
            for lane in range(count):
                wanted[lane] = values[first + lane, feature]
            _bisect_abreast(line, wanted, count, places)
            for lane in range(count):
                rank = _midrank(line, np.int64(places[lane]).item(), len(line), wanted[lane])
                out[first + lane, feature] = np.nan if np.isnan(wanted[lane]) else rank
        first += count


@leaf
def _bisect_abreast(line: Floats, wanted: Floats, count: int, out: NDArray[np.uint64]) -> None:
    """How many are below each value. The bisections take turns, so none waits for its last read."""
    out[:] = 0
    size = len(line)
    while size > 0:
        half = size >> 1
        middle, step = np.uint64(half), np.uint64(size - half)
        for lane in range(count):
            out[lane] += step & -np.uint64(line[out[lane] + middle] < wanted[lane])
        size = half


@leaf
def _midrank(line: Floats, below: int, stop: int, value: float) -> float:
    """Of a value that is above the first `below`."""
    through = below + (below < stop and line[below] == value)
    if through < stop and line[through] == value:
        through = _bisect(line, through, stop, value, True)
    return (below + through) / 2


@leaf
def _bisect(line: Floats, start: int, stop: int, value: float, inclusive: bool) -> int:
    size = stop - start
    while size > 0:
        half = size >> 1
        seen = line[np.uint64(start + half)]
        start += (size - half) * (seen <= value if inclusive else seen < value)
        size = half
    return start


def rank_in_place(values: Floats) -> Ints:
    """Replace (features, entities) values by their own midranks, and missing ones by the middle.

    Returns how many values each feature had. A key is a value's leading bits, then its place. NumPy
    sorts such integers several times faster than it finds an order, and values whose leading bits
    are equal are put right afterwards.
    """
    features, count = values.shape
    sizes, low = np.empty(features, np.int64), (1 << count.bit_length()) - 1
    step = max(1, _CELLS_AT_ONCE // count)

    def rank(start: int) -> None:
        part = values[start : start + step]
        keys = _keys(part, part.view(np.int64), low)
        keys.sort()
        _assign_ranks(part, keys, low, sizes[start : start + step])

    threads.run(rank, range(0, features, step))
    return sizes


@kernel
def _keys(values: Floats, bits: Ints, low: int) -> Ints:
    keys = np.empty(values.shape, np.int64)
    for feature in range(len(values)):
        for i in range(values.shape[1]):
            value, size = values[feature, i], bits[feature, i] & _LAST
            key = -size if value < 0 else size
            keys[feature, i] = ((key if value == value else _LAST) & ~low) | i
    return keys


@kernel
def _assign_ranks(values: Floats, keys: Ints, low: int, sizes: Ints) -> None:
    for feature in range(len(values)):
        line, order = values[feature], keys[feature]
        size = len(line)
        while size and order[size - 1] | low == _LAST:
            size -= 1
        for key in order[size:]:
            line[key & low] = size / 2
        sizes[feature], start = size, 0
        while start < size:
            key, stop = order[np.uint64(start)], start + 1
            while stop < size and order[np.uint64(stop)] <= key | low:
                stop += 1
            if stop == start + 1:
                line[np.uint64(key & low)] = start + 0.5
            else:
                _settle(line, order[start:stop], low, start)
            start = stop


@kernel
def _settle(line: Floats, keys: Ints, low: int, below: int) -> None:
    """Rank values that share their leading bits. Nearly always they are equal."""
    first, equal = line[keys[0] & low], True
    for key in keys:
        equal &= line[key & low] == first
    if equal:
        for key in keys:
            line[key & low] = below + len(keys) / 2
        return
    ordered = np.sort(line[keys & low])
    for key in keys:
        value = line[key & low]
        lower = _bisect(ordered, 0, len(ordered), value, False)
        line[key & low] = below + _midrank(ordered, lower, len(ordered), value)

"""`effective_k`: how many independent observations a query's neighbours are worth.

Two labels of one entity are correlated by the overlap o of their periods, and labels of two
entities by o times the fold's co-movement. With a = w / sqrt(length), the sum of w_i w_j o_ij over
pairs is the integral over time of the squared sum of a over the periods then open. So one sweep
through the sorted starts and ends gives it, for each entity and for all of them together.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import NEVER, Codes, Floats, Ints
from lookalike.forecast.comovement import comovement
from lookalike.forecast.estimators import WeightedNeighbors, in_parts
from lookalike.forecast.history import History
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.runtime.jit import kernel, leaf

_FEW = 2**12  # neighbours, which do not repay a table of every row


@dataclass(frozen=True, eq=False)
class _Periods:
    """Rows' labels in as few bytes as they fit, since reading them is mostly missing the cache.

    A tick is `unit` microseconds. A label whose end is unknown ends where it starts.
    """

    table: NDArray[Any]  # (n, 2 or 3): the first tick, the last and, in a panel, the entity
    unit: int
    top: int  # the highest tick

    @classmethod
    def of(cls, history: History, rows: slice | Ints) -> Self:
        times, known_at = history.times[rows], history.known_at[rows]
        origin, unit, top = _clock(times, known_at)
        entities = _entities(history)
        largest = max(top, entities)
        dtype = np.uint16 if largest < 2**16 else np.uint32 if largest < 2**32 else np.int64
        table = np.empty((len(times), 2 + (entities > 0)), dtype)
        _tabulate(times, known_at, origin, unit, table)
        if entities:
            table[:, 2] = history.entities[rows]
        return cls(table, unit, top)

    @property
    def nbytes(self) -> int:
        return self.table.nbytes


def effective_k(near: WeightedNeighbors, found: Neighborhoods) -> Floats:
    """`1 / sum(w_i w_j c_ij)`, for the labels' correlations c; NaN for a query with no forecast."""
    periods, rows = _periods(found, near.positions)
    shared, count = comovement(found), _entities(found.fitted.history)
    out = np.empty(len(rows))

    def task(part: slice) -> None:
        weights = near.weights[part]
        size, k = weights.shape
        ticks, entities = np.empty((size, 2 * k), np.int64), np.empty((size, k), np.int32)
        _gather(periods.table, rows[part].ravel(), ticks.ravel(), entities.ravel())
        _hide_unused(ticks.ravel(), weights.ravel())
        events = (_order(ticks, periods.top), ticks, periods.unit)
        _sweep(*events, entities, count, weights, shared[part], out[part])

    in_parts(near.weights, task)
    return out


def _entities(history: History) -> int:
    return 0 if history.entity_names is None else len(history.entity_names)


def _periods(found: Neighborhoods, positions: Ints) -> tuple[_Periods, Ints]:
    """A table that holds these positions, and their rows in it."""
    fitted, history = found.fitted, found.fitted.history
    if 0 < positions.size <= _FEW:
        rows = np.arange(positions.size).reshape(positions.shape)
        return _Periods.of(history, positions.ravel()), rows
    key = (fitted.token, "periods")
    return fitted.cache.get(key, lambda: _Periods.of(history, slice(history.count))), positions


def _order(ticks: Ints, top: int) -> Codes:
    """Each row's stable order. NumPy sorts narrow keys many times faster than it finds an order."""
    bits = ticks.shape[1].bit_length()
    if top << bits >= 2**63:
        return ticks.argsort(kind="stable").astype(np.int32)
    keys = np.empty(ticks.shape, np.int32 if top << bits < 2**31 else np.int64)
    _keys(ticks, bits, keys)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys.astype(np.int32, copy=False)


@kernel
def _clock(times: Ints, known_at: Ints) -> tuple[int, int, int]:
    """The first time, the longest unit that divides the way to each other, and the last's ticks."""
    first = last = times[0]
    unit = 0
    for i in range(len(times)):
        end = times[i] if known_at[i] == NEVER else known_at[i]
        first, last = min(first, times[i]), max(last, end)
        for gap in (abs(times[i] - times[max(i - 1, 0)]), end - times[i]):
            if gap not in (0, unit) and (unit == 0 or gap % unit):
                unit = math.gcd(unit, gap)
    unit = max(unit, 1)
    return first, unit, (last - first) // unit


@kernel
def _tabulate(times: Ints, known_at: Ints, origin: int, unit: int, out: NDArray[Any]) -> None:
    for i in range(len(out)):
        end = times[i] if known_at[i] == NEVER else known_at[i]
        out[i, 0] = np.uint64(times[i] - origin) // np.uint64(unit)
        out[i, 1] = np.uint64(end - origin) // np.uint64(unit)


@kernel
def _gather(table: NDArray[Any], rows: Ints, ticks: Ints, entities: Codes) -> None:
    """A neighbour's two *events*, its start and its end, are adjacent in `ticks`."""
    last = np.uint64(len(table) - 1)
    if table.shape[1] == 2:
        for i in range(len(rows)):
            row = min(np.uint64(rows[i]), last)
            ticks[2 * i], ticks[2 * i + 1] = table[row, 0], table[row, 1]
    else:
        for i in range(len(rows)):
            row = min(np.uint64(rows[i]), last)
            ticks[2 * i], ticks[2 * i + 1], entities[i] = (
                table[row, 0],
                table[row, 1],
                table[row, 2],
            )


@kernel
def _hide_unused(ticks: Ints, weights: Floats) -> None:
    """At tick 0 they split no stretch of time, so the padding changes no rounding."""
    for i in range(len(weights)):
        mask = -np.int64(weights[i] > 0)
        ticks[2 * i] &= mask
        ticks[2 * i + 1] &= mask


@kernel
def _keys(ticks: Ints, bits: int, out: NDArray[Any]) -> None:
    for i in range(len(out)):
        for event in range(out.shape[1]):
            out[i, event] = ticks[i, event] << bits | event


@kernel
def _sweep(
    orders: Codes,
    ticks: Ints,
    unit: int,
    entities: Codes,
    count: int,
    weights: Floats,
    shared: Floats,
    out: Floats,
) -> None:
    steps, levels, since = np.empty(ticks.shape[1]), np.zeros(count), np.zeros(count, np.int64)
    for i in range(len(out)):
        instants = _steps(ticks[i], unit, weights[i], steps)
        total, pairs = _together(orders[i], ticks[i], unit, steps, weights[i])
        own = pairs
        if count:
            own = _apart(orders[i], ticks[i], unit, steps, entities[i], levels, since)
        if instants:
            alone, coinciding = _instants(orders[i], ticks[i], weights[i])
            own, pairs = own + alone, pairs + coinciding
        out[i] = total * total / (own + shared[i] * (pairs - own))


@leaf
def _steps(ticks: Ints, unit: int, weights: Floats, out: Floats) -> int:
    """What each event adds to the level. Returns how many labels have weight but no length."""
    instants = 0
    for j in range(len(weights)):
        length = (ticks[2 * j + 1] - ticks[2 * j]) * unit
        height = (weights[j] if length else 0.0) / np.sqrt(np.float64(max(length, 1)))
        out[2 * j], out[2 * j + 1] = height, -height
        instants += (length == 0) & (weights[j] > 0)
    return instants


@leaf
def _together(
    order: Codes, ticks: Ints, unit: int, steps: Floats, weights: Floats
) -> tuple[float, float]:
    """The total weight, and the integral of the squared level."""
    twice = pairs = level = 0.0
    now = 0
    for turn in range(len(order)):
        event = np.uint32(order[turn])
        pairs += level * level * ((ticks[event] - now) * unit)
        now, level = ticks[event], level + steps[event]
        twice += weights[event >> np.uint32(1)]
    return twice / 2, pairs


@leaf
def _apart(
    order: Codes,
    ticks: Ints,
    unit: int,
    steps: Floats,
    entities: Codes,
    levels: Floats,
    since: Ints,
) -> float:
    """The same integral with a level for each entity. `levels` are 0 before and after."""
    pairs = 0.0
    for turn in range(len(order)):
        event = np.uint32(order[turn])
        entity = np.uint32(entities[event >> np.uint32(1)])
        level = levels[entity]
        pairs += level * level * ((ticks[event] - since[entity]) * unit)
        since[entity], levels[entity] = ticks[event], level + steps[event]
    for j in range(len(entities)):
        levels[np.uint32(entities[j])] = 0.0
    return pairs


@leaf
def _instants(order: Codes, ticks: Ints, weights: Floats) -> tuple[float, float]:
    """The pairs of labels of no length: of each with itself, and with all of its instant."""
    alone = coinciding = level = 0.0
    now = 0
    for event in order:
        if event % 2 and ticks[event] == ticks[event - 1]:
            weight, level = weights[event // 2], level if ticks[event] == now else 0.0
            alone += weight * weight
            coinciding += weight * (weight + 2 * level)
            now, level = ticks[event], level + weight
    return alone, coinciding

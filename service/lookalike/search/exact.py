"""The float64 step that every engine shares: the one distance function, and the one order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import inlined, kernel, leaf
from lookalike.search.metric import Metric
from lookalike.search.queries import Found, Queries, narrow, share, useful_threads

_EUCLIDEAN, _MANHATTAN, _HALF_SQUARED = range(3)
_KINDS = {"euclidean": _EUCLIDEAN, "manhattan": _MANHATTAN, "half_squared": _HALF_SQUARED}
_NO_MIX = np.empty((0, 0))
_ALL = np.empty((0, 0), np.int32)  # In place of candidates: every row in range.
_FETCH_AHEAD = 12
_VALUES_PER_THREAD = 1_000_000
_RANKED_PER_THREAD = 1_500_000


def rank(
    rows: Floats, metric: Metric, queries: Queries, candidates: NDArray[np.int32], out: Found
) -> None:
    """Write each query's nearest candidates to `out`."""
    parts = threads.slices(len(candidates), _RANKED_PER_THREAD // rank_cost(rows, candidates))
    threads.run(lambda some: _run(rows, metric, queries.pick(some), candidates[some], out), parts)


def rank_cost(rows: Floats, candidates: NDArray[np.int32]) -> int:
    """Of ranking one query, in values read. Sorting a candidate counts as 32."""
    return int(candidates.shape[1] * (rows.shape[1] + 32))


def stream(rows: Floats, metric: Metric, queries: Queries, out: Found) -> None:
    """As `rank`, with every row in a query's range as a candidate."""
    lengths = queries.hi - queries.lo
    workers = useful_threads(int(lengths.sum()) * rows.shape[1], _VALUES_PER_THREAD)
    parts = workers // len(lengths)
    if parts <= 1:
        chunks = share(lengths, 4 * workers if workers > 1 else 1)
        threads.run(lambda some: _run(rows, metric, queries.pick(some), _ALL, out), chunks)
        return

    def nearest_in(part: int) -> Ints:
        lo, hi = narrow(queries.lo, queries.hi, part, parts)
        points, slots = queries.points[queries.slots], np.arange(len(lo))
        found = Found.empty(len(lo), out.rows.shape[1])
        some = queries._replace(points=points, slots=slots, lo=lo, hi=hi)
        _run(rows, metric, some, _ALL, found)
        return found.rows

    candidates = np.hstack(threads.run(nearest_in, range(parts)), dtype=np.int32)
    rank(rows, metric, queries, candidates, out)


def _run(
    rows: Floats, metric: Metric, queries: Queries, candidates: NDArray[np.int32], out: Found
) -> None:
    mix = _NO_MIX if metric.mix is None else metric.mix
    _nearest(rows, _KINDS[metric.kind], mix, *queries, candidates, *out)


@leaf
def _distance(
    rows: Floats,
    row: int,
    point: Floats,
    scale: Floats,
    kind: int,
    mix: Floats,
    mixed: Floats,
) -> float:
    """Subtract first and scale after, so that equal gaps tie and a duplicate is at exactly 0."""
    total = 0.0
    if len(mix):
        for column in range(len(mixed)):
            mixed[column] = 0.0
        for j in range(len(point)):
            gap = rows[row, j] - point[j]
            for column in range(len(mixed)):
                mixed[column] += gap * mix[j, column]
        for column in range(len(mixed)):
            total += abs(mixed[column]) if kind == _MANHATTAN else mixed[column] * mixed[column]
    else:
        for j in range(len(point)):
            gap = (rows[row, j] - point[j]) * scale[j]
            total += abs(gap) if kind == _MANHATTAN else gap * gap
    if total != total:  # Overflow met a zero scale or its own opposite.
        return np.inf
    if kind == _EUCLIDEAN:
        return float(np.sqrt(total))
    return total if kind == _MANHATTAN else 0.5 * total


@kernel
def _nearest(
    rows: Floats,
    kind: int,
    mix: Floats,
    points: Floats,
    scales: Floats,
    slots: Ints,
    lo: Ints,
    hi: Ints,
    scale_ids: Ints,
    candidates: NDArray[np.int32],
    nearest: Ints,
    distances: Floats,
) -> None:
    """Rank each query's candidates or, if there are none, its whole range."""
    k, features, listed = nearest.shape[1], rows.shape[1], candidates.shape[1]
    room = 2 * k + 48
    flat = candidates.reshape(-1)
    values, ids = np.empty(2 * room), np.empty(2 * room, np.int64)
    starts, mixed = np.empty(2 * room + 2, np.int64), np.empty(mix.shape[1])
    for q, slot in enumerate(slots):
        point, scale = points[slot], scales[scale_ids[q]]
        held, limit, last = 0, np.inf, len(rows)  # The k-th distance and row so far.
        for i in range(listed if listed else hi[q] - lo[q]):
            row = lo[q] + i
            if listed:
                row = candidates[q, i]
                ahead = min(q * listed + i + _FETCH_AHEAD, len(flat) - 1)
                upcoming = flat[ahead] * features
                for j in range(0, min(features, 64) + 7 if upcoming >= 0 else 0, 8):
                    _prefetch(rows, upcoming + min(j, features - 1))
                if row < 0:
                    continue
            distance = _distance(rows, row, point, scale, kind, mix, mixed)
            if distance > limit or (distance == limit and row > last):
                continue
            values[held], ids[held] = distance, row
            held += 1
            if held == room:
                _sort(values, ids, held, starts)
                held, limit, last = k, values[k - 1], ids[k - 1]
                if limit == 0.0 and not listed:  # A range ascends, so no later row can win.
                    break
        _sort(values, ids, held, starts)
        for i in range(k):
            nearest[slot, i] = ids[i] if i < held else -1
            distances[slot, i] = values[i] if i < held else np.inf


@leaf
def _sort(values: Floats, ids: Ints, count: int, starts: Ints) -> None:
    """Order the first `count` entries by distance, then row. The second halves are scratch.

    A bucket sort nearly orders them without a branch to mispredict. A Shell sort
    finishes, with gaps as long as the fullest bucket needs.
    """
    spare, buckets = len(values) // 2, 2 * count
    low, high = np.inf, 0.0
    for i in range(count):
        values[spare + i], ids[spare + i] = values[i], ids[i]
        low, high = min(low, values[i]), max(high, values[i])
    tied = low == high  # Then rows alone decide, and are bucketed instead.
    for i in range(count if tied else 0):
        values[spare + i] = ids[i]
        low, high = (min(low, ids[i]), max(high, ids[i])) if i else (float(ids[0]), float(ids[0]))
    density, first = buckets / (high - low), values[0]
    for bucket in range(buckets + 2):
        starts[bucket] = 0
    for i in range(count):
        starts[_bucket((values[spare + i] - low) * density, buckets) + 1] += 1
    fullest = 0
    for bucket in range(1, buckets + 2):
        fullest = max(fullest, starts[bucket])
        starts[bucket] += starts[bucket - 1]
    for i in range(spare, spare + count):
        bucket = _bucket((values[i] - low) * density, buckets)
        values[starts[bucket]], ids[starts[bucket]] = first if tied else values[i], ids[i]
        starts[bucket] += 1

    gap = 1
    while 27 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            value, row, at = values[i], ids[i], i
            while at >= gap and (
                values[at - gap] > value or (values[at - gap] == value and ids[at - gap] > row)
            ):
                values[at], ids[at] = values[at - gap], ids[at - gap]
                at -= gap
            values[at], ids[at] = value, row
        gap //= 3


@inlined
def _bucket(position: float, last: int) -> int:
    return int(position) if position < last else last


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading `array.flat[offset]`. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        i32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, i32(0), i32(3), i32(1)])

    return types.void(array, types.int64), emit

"""The GPU kernels, which never write the matrix of scores.

Queries come in tiles that share weights. A tile's rows are cut into bands of `depth * ROWS`, and
a *group* is the `depth` rows of a band that lie `ROWS` apart, so that its minimum needs no
exchange between threads. The best rows lie in the best groups, which are then scored again.

Host and kernels share two kinds of float32 record, with int32 fields stored bit for bit:
a query is `WIDTH` coordinates, then lo, hi, its tile and its size; a tile is `WIDTH` weights,
then its first query, its end, its least lo, greatest hi, greatest lo, least hi and two spares.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, no-untyped-call"

import triton
import triton.language as tl

from lookalike.search.metric import Norm

L1, L2 = tl.constexpr(Norm.L1.value), tl.constexpr(Norm.L2.value)
INFINITY = tl.constexpr(float("inf"))
QUERY_FIELDS, TILE_FIELDS = tl.constexpr(4), tl.constexpr(8)


@triton.jit
def _field(record, number: tl.constexpr, WIDTH: tl.constexpr):
    return tl.load(record + WIDTH + number).to(tl.int32, bitcast=True)


@triton.jit
def _records(queries, tiles, query, WIDTH: tl.constexpr):
    record = queries + query * (WIDTH + QUERY_FIELDS)
    return record, tiles + _field(record, 2, WIDTH) * (WIDTH + TILE_FIELDS)


@triton.jit
def _split(values, HALF: tl.constexpr):
    """Two bfloat16 parts whose sum keeps 17 bits, at float32's range."""
    high = ((values.to(tl.int32, bitcast=True) + 0x8000) & -0x10000).to(tl.float32, bitcast=True)
    return high.to(HALF), (values - high).to(HALF)


@triton.jit
def _euclidean(rows, exist, records, tile, WIDTH: tl.constexpr, CHUNK: tl.constexpr, HALF):
    """Scores of shape (rows, queries), less each query's size, on the tensor cores."""
    scores = tl.zeros((rows.shape[0], records.shape[0]), tl.float32)
    norms = tl.zeros((rows.shape[0],), tl.float32)
    for first in tl.range(0, WIDTH, CHUNK, loop_unroll_factor=1 + (WIDTH <= 128) * (127 // CHUNK)):
        j = first + tl.arange(0, CHUNK)
        weights = tl.load(tile + j, j < WIDTH, 0.0)
        points = -2 * tl.load(records[None, :] + j[:, None], j[:, None] < WIDTH, 0.0)
        values = tl.load(rows[:, None] + j[None, :], exist[:, None] & (j[None, :] < WIDTH), 0.0)
        values *= weights[None, :]
        norms += tl.sum(values * values, 1)
        values_high, values_low = _split(values, HALF)
        points_high, points_low = _split(points, HALF)
        scores = tl.dot(values_low, points_high, scores)
        scores = tl.dot(values_high, points_low, scores)
        scores = tl.dot(values_high, points_high, scores)
    return scores + norms[:, None]


@triton.jit
def _manhattan(rows, exist, records, tile, WIDTH: tl.constexpr):
    scores = tl.zeros((rows.shape[0], records.shape[0]), tl.float32)
    for j in tl.range(WIDTH, loop_unroll_factor=4):
        values = tl.load(rows + j, exist, 0.0) * tl.load(tile + j)
        scores += tl.abs(values[:, None] - tl.load(records + j)[None, :])
    return scores


@triton.jit
def _sweep(
    rows, records, tile, start, stop,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr,
    NORM: tl.constexpr, HALF: tl.constexpr, MASKED: tl.constexpr,
):  # fmt: skip
    best = tl.full((ROWS, records.shape[0]), INFINITY, tl.float32)
    lo, hi = _field(records, 0, WIDTH), _field(records, 1, WIDTH)
    for first in range(start, stop, ROWS):
        row = first + tl.arange(0, ROWS)
        values = rows + row.to(tl.int64) * WIDTH
        if NORM == L1:
            scores = _manhattan(values, row < stop, records, tile, WIDTH)
        else:
            scores = _euclidean(values, row < stop, records, tile, WIDTH, CHUNK, HALF)
        if MASKED:
            inside = (row[:, None] >= lo[None, :]) & (row[:, None] < hi[None, :])
            scores = tl.where(inside, scores, INFINITY)
        best = tl.minimum(best, scores)
    return best


@triton.jit(do_not_specialize=["tile_count", "depth"])
def group_minima(
    rows, queries, tiles, groups, scores, stride, depth, tile_count,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr, QUERIES: tl.constexpr,
    NORM: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    """One program per band and tile; neighbouring programs read the same rows."""
    tile = tiles + tl.program_id(0) % tile_count * (WIDTH + TILE_FIELDS)
    band = tl.program_id(0) // tile_count
    lo, hi = _field(tile, 2, WIDTH), _field(tile, 3, WIDTH)
    if band * depth * ROWS < hi - lo:
        start = lo + band * depth * ROWS
        stop = start + depth * ROWS
        query, end = _field(tile, 0, WIDTH) + tl.arange(0, QUERIES), _field(tile, 1, WIDTH)
        records = queries + query * (WIDTH + QUERY_FIELDS)  # Those past `end` are ignored.
        if start >= _field(tile, 4, WIDTH) and stop <= _field(tile, 5, WIDTH):
            best = _sweep(rows, records, tile, start, stop, WIDTH, CHUNK, ROWS, NORM, HALF, 0)
        else:
            stop = tl.minimum(stop, hi)
            best = _sweep(rows, records, tile, start, stop, WIDTH, CHUNK, ROWS, NORM, HALF, 1)
        if NORM == L2:
            best += tl.load(records + WIDTH + 3)[None, :]
        group = band * ROWS + tl.arange(0, ROWS)
        tl.store(scores + query[None, :] * stride + group[:, None], best, query[None, :] < end)


@triton.jit
def _order_preserving(bits):
    """Turn a float32's bits into an int32 that sorts as it does, or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def _select(scores, size, count, out, room, LANES: tl.constexpr):
    """List the places of about the `count` least scores. Returns how many, and the others' floor.

    The `count`-th least of `LANES` running minima has little more than `count` scores under it.
    """
    lane = tl.arange(0, LANES)
    least = tl.full((LANES,), INFINITY, tl.float32)
    for first in tl.range(0, size, LANES, num_stages=4):
        least = tl.minimum(least, tl.load(scores + first + lane, first + lane < size, INFINITY))
    keys = _order_preserving(least.to(tl.int32, bitcast=True))
    low, high = tl.min(keys).to(tl.int64), tl.max(keys).to(tl.int64)
    while low < high:
        middle = (low + high + 1) >> 1
        under = tl.sum((keys < middle.to(tl.int32)).to(tl.int32))
        low = tl.where(under <= count, middle, low)
        high = tl.where(under == count, middle, tl.where(under < count, high, middle - 1))
    floor = _order_preserving(low.to(tl.int32)).to(tl.float32, bitcast=True)
    listed = 0
    for first in tl.range(0, size, LANES, num_stages=4):
        hit = tl.load(scores + first + lane, first + lane < size, INFINITY) < floor
        place = listed + tl.cumsum(hit.to(tl.int32)) - 1
        tl.store(out + place, first + lane, hit & (place < room))
        listed += tl.sum(hit.to(tl.int32))
    return tl.minimum(listed, room), tl.where(listed <= room, floor, -INFINITY)


@triton.jit(do_not_specialize=["depth", "count", "room"])
def pick_groups(
    rows, queries, tiles, groups, scores, stride, depth, count, room,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """Write each query's best groups, then at `room` how many they are and the others' floor."""
    query = tl.program_id(0)
    record, tile = _records(queries, tiles, query, WIDTH)
    size = tl.cdiv(_field(record, 1, WIDTH) - _field(tile, 2, WIDTH), depth * ROWS) * ROWS
    out = groups + query * (room + 2)
    listed, floor = _select(scores + query * stride, size, count, out, room, LANES)
    tl.store(out + room, listed)
    tl.store(out + room + 1, floor.to(tl.int32, bitcast=True))


@triton.jit
def _row_at(place, exists, picked, tile, depth, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """The row at a place in a query's picked groups, laid end to end."""
    group = tl.load(picked + place // depth, exists, 0)
    return _field(tile, 2, WIDTH) + (group // ROWS * depth + place % depth) * ROWS + group % ROWS


@triton.jit(do_not_specialize=["depth", "room", "blocks"])
def score_groups(
    rows, queries, tiles, groups, scores, stride, depth, room, blocks,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
    NORM: tl.constexpr,
):  # fmt: skip
    """Score every row of the picked groups; `blocks` programs serve a query."""
    query, first = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK
    picked = groups + query * (room + 2)
    size = tl.load(picked + room) * depth
    if first < size:
        record, tile = _records(queries, tiles, query, WIDTH)
        place = first + tl.arange(0, BLOCK)
        row = _row_at(place, place < size, picked, tile, depth, WIDTH, ROWS)
        inside = (place < size) & (row >= _field(record, 0, WIDTH))
        inside &= row < _field(record, 1, WIDTH)
        totals = tl.zeros((BLOCK, CHUNK), tl.float32)
        for feature in range(0, WIDTH, CHUNK):
            j = feature + tl.arange(0, CHUNK)[None, :]
            values = rows + row.to(tl.int64)[:, None] * WIDTH + j
            gaps = tl.load(values, inside[:, None] & (j < WIDTH), 0.0)
            gaps = gaps * tl.load(tile + j, j < WIDTH, 0.0) - tl.load(record + j, j < WIDTH, 0.0)
            totals += tl.abs(gaps) if NORM == L1 else gaps * gaps
        total = tl.where(inside, tl.sum(totals, 1), INFINITY)
        tl.store(scores + query * stride + place, total, place < size)


@triton.jit(do_not_specialize=["depth", "count", "room", "query_count"])
def pick_rows(
    rows, queries, tiles, groups, scores, stride, depth, count, room, found, query_count,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """Write `room` candidates per query, and after all of them each query's floor."""
    query = tl.program_id(0)
    _, tile = _records(queries, tiles, query, WIDTH)
    picked, out = groups + query * (room + 2), found + query * room
    size = tl.load(picked + room) * depth
    listed, floor = _select(scores + query * stride, size, count, out, room, LANES)
    floor = tl.minimum(floor, tl.load(picked + room + 1).to(tl.float32, bitcast=True))
    tl.store(found + query_count * room + query, floor.to(tl.int32, bitcast=True))
    tl.debug_barrier()  # Other threads wrote the places that this one reads.
    slot = tl.arange(0, LANES)
    place = tl.load(out + slot, slot < listed, 0)
    row = _row_at(place, slot < listed, picked, tile, depth, WIDTH, ROWS)
    tl.store(out + slot, tl.where(slot < listed, row, -1), slot < room)

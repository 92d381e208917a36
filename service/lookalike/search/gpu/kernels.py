"""The GPU kernels, which never write the matrix of scores.

Queries come in tiles. A tile's rows are cut into bands of `depth * ROWS`, and a *group* is the
`depth` rows of a band that lie `ROWS` apart, so that its minimum needs no exchange between
threads. The best rows lie in the best groups, which are then scored again.

    vectors   float32 (queries, 2 * WIDTH)   the point, then the weights
    queries   int32 (queries, 4)             lo, hi, its tile's least lo, the bits of its size
    tiles     int32 (tiles, 6)               first query, end, least lo, greatest hi,
                                             greatest lo, least hi
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, no-untyped-call"

import triton
import triton.language as tl

from lookalike.search.metric import Norm

L1, L2 = tl.constexpr(Norm.L1.value), tl.constexpr(Norm.L2.value)
INFINITY, INFINITY_KEY = tl.constexpr(float("inf")), tl.constexpr(0x7F800000)
QUERY_FIELDS, TILE_FIELDS = tl.constexpr(4), tl.constexpr(6)
IDLE_LANES = tl.constexpr(3)  # Of 1,024 or 4,096, so that a prime number of them work.


@triton.jit
def _split(values, HALF: tl.constexpr):
    """Two bfloat16 parts whose sum keeps 17 bits, at float32's range."""
    high = ((values.to(tl.int32, bitcast=True) + 0x8000) & -0x10000).to(tl.float32, bitcast=True)
    return high.to(HALF), (values - high).to(HALF)


@triton.jit
def _add_product(total, left, right, HALF: tl.constexpr):
    left_high, left_low = _split(left, HALF)
    right_high, right_low = _split(right, HALF)
    total = tl.dot(left_low, right_high, total)
    total = tl.dot(left_high, right_low, total)
    return tl.dot(left_high, right_high, total)


@triton.jit
def _euclidean(
    rows, exist, vectors, common,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, HALF: tl.constexpr, SHARED: tl.constexpr,
):  # fmt: skip
    """Scores of shape (rows, queries), less each query's size, on the tensor cores.

    If queries do not share their weights, the rows' weighted sizes are a second product.
    """
    scores = tl.zeros((rows.shape[0], vectors.shape[0]), tl.float32)
    sizes = tl.zeros((rows.shape[0], 1 if SHARED else vectors.shape[0]), tl.float32)
    for first in tl.range(0, WIDTH, CHUNK, loop_unroll_factor=1 + (WIDTH <= 128) * (127 // CHUNK)):
        j = first + tl.arange(0, CHUNK)
        points = -2 * tl.load(vectors[None, :] + j[:, None], j[:, None] < WIDTH, 0.0)
        values = tl.load(rows[:, None] + j[None, :], exist[:, None] & (j[None, :] < WIDTH), 0.0)
        if SHARED:
            values *= tl.load(common + j, j < WIDTH, 0.0)[None, :]
            sizes += tl.sum(values * values, 1, keep_dims=True)
        else:
            weights = tl.load(vectors[None, :] + WIDTH + j[:, None], j[:, None] < WIDTH, 0.0)
            points *= weights
            sizes = _add_product(sizes, values * values, weights * weights, HALF)
        scores = _add_product(scores, values, points, HALF)
    return scores + sizes


@triton.jit
def _manhattan(rows, exist, vectors, common, WIDTH: tl.constexpr, SHARED: tl.constexpr):
    scores = tl.zeros((rows.shape[0], vectors.shape[0]), tl.float32)
    for j in tl.range(WIDTH, loop_unroll_factor=4):
        weights = tl.load(common + j) if SHARED else tl.load(vectors + WIDTH + j)[None, :]
        values = tl.load(rows + j, exist, 0.0)[:, None] * weights
        scores += tl.abs(values - tl.load(vectors + j)[None, :])
    return scores


@triton.jit
def _sweep(
    rows, vectors, common, lo, hi, start, stop,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr,
    NORM: tl.constexpr, HALF: tl.constexpr, SHARED: tl.constexpr, MASKED: tl.constexpr,
):  # fmt: skip
    best = tl.full((ROWS, vectors.shape[0]), INFINITY, tl.float32)
    for first in range(start, stop, ROWS):
        row = first + tl.arange(0, ROWS)
        values = rows + row.to(tl.int64) * WIDTH
        if NORM == L1:
            scores = _manhattan(values, row < stop, vectors, common, WIDTH, SHARED)
        else:
            scores = _euclidean(values, row < stop, vectors, common, WIDTH, CHUNK, HALF, SHARED)
        if MASKED:
            inside = (row[:, None] >= lo[None, :]) & (row[:, None] < hi[None, :])
            scores = tl.where(inside, scores, INFINITY)
        best = tl.minimum(best, scores)
    return best


@triton.jit(do_not_specialize=["tile_count", "depth"])
def group_minima(
    rows, vectors, queries, tiles, scores, stride, depth, tile_count,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr, QUERIES: tl.constexpr,
    NORM: tl.constexpr, HALF: tl.constexpr, SHARED: tl.constexpr,
):  # fmt: skip
    """One program per band and tile; neighbouring programs read the same rows."""
    tile = tiles + tl.program_id(0) % tile_count * TILE_FIELDS
    band = tl.program_id(0) // tile_count
    first, last = tl.load(tile + 2), tl.load(tile + 3)
    if band * depth * ROWS < last - first:
        start = first + band * depth * ROWS
        stop = start + depth * ROWS
        query, end = tl.load(tile) + tl.arange(0, QUERIES), tl.load(tile + 1)
        # Queries past `end` are scored, and ignored.
        own, common = vectors + query * 2 * WIDTH, vectors + (2 * tl.load(tile) + 1) * WIDTH
        fields = queries + query * QUERY_FIELDS
        lo, hi = tl.load(fields), tl.load(fields + 1)
        if start >= tl.load(tile + 4) and stop <= tl.load(tile + 5):
            best = _sweep(
                rows, own, common, lo, hi, start, stop, WIDTH, CHUNK, ROWS, NORM, HALF, SHARED, 0
            )
        else:
            stop = tl.minimum(stop, last)
            best = _sweep(
                rows, own, common, lo, hi, start, stop, WIDTH, CHUNK, ROWS, NORM, HALF, SHARED, 1
            )
        if NORM == L2:
            best += tl.load(fields + 3).to(tl.float32, bitcast=True)[None, :]
        group = band * ROWS + tl.arange(0, ROWS)
        tl.store(scores + query[None, :] * stride + group[:, None], best, query[None, :] < end)


@triton.jit
def _order_preserving(bits):
    """Turn a float32's bits into a *key*, an int32 that sorts as it does, or back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def _key(values):
    return _order_preserving(values.to(tl.int32, bitcast=True))


@triton.jit
def _estimate(scores, size, wanted, LANES: tl.constexpr):
    """The key that about `wanted` of `size` scores lie under, from a running minimum per lane.

    The stride is prime, so that rows which recur with a round period, such as an entity's in a
    panel, spread over the lanes as if at random.
    """
    lane, stride = tl.arange(0, LANES), LANES - IDLE_LANES
    least = tl.full((LANES,), INFINITY, tl.float32)
    for first in tl.range(0, size, stride, num_stages=4):
        exists = lane < tl.minimum(stride, size - first)
        least = tl.minimum(least, tl.load(scores + first + lane, exists, INFINITY))
    keys = _key(least)
    lanes = tl.minimum(size, stride)
    missed = tl.exp(size / lanes * tl.log(1 - wanted / size))  # A lane's chance to hold none.
    rank = tl.minimum(lanes * (1 - missed) + 0.5, lanes - 1).to(tl.int32)
    low, high = tl.min(keys).to(tl.int64), tl.max(keys).to(tl.int64)
    while low < high:
        middle = (low + high + 1) >> 1
        under = tl.sum((keys < middle.to(tl.int32)).to(tl.int32))
        low = tl.where(under <= rank, middle, low)
        high = tl.where(under == rank, middle, tl.where(under < rank, high, middle - 1))
    return low


@triton.jit
def _list_under(scores, size, limit, out, room, LANES: tl.constexpr):
    """Write the places of the first `room` scores under `limit`. Returns how many are under it,
    the greatest of them, and the least of the others."""
    lane, listed = tl.arange(0, LANES), 0
    below, above = tl.full((LANES,), -INFINITY, tl.float32), tl.full((LANES,), INFINITY, tl.float32)
    for first in tl.range(0, size, LANES, num_stages=4):
        values = tl.load(scores + first + lane, first + lane < size, INFINITY)
        hit = values < limit
        below = tl.where(hit, tl.maximum(below, values), below)
        above = tl.where(hit, above, tl.minimum(above, values))
        place = listed + tl.cumsum(hit.to(tl.int32)) - 1
        tl.store(out + place, first + lane, hit & (place < room))
        listed += tl.sum(hit.to(tl.int32))
    tl.debug_barrier()  # Other threads go on to read or overwrite these places.
    return listed, tl.max(below), tl.min(above)


@triton.jit
def _select(scores, size, count, out, room, LANES: tl.constexpr):
    """List the places of the least `count` to `room` scores, or fewer if ties straddle both.
    Returns how many, and the least of the others.

    Usually the estimate is good. If not, a galloping search mends it, whatever the scores' order:
    too few lie under the key `low`, and too many under `high`.
    """
    key = tl.full((), INFINITY_KEY, tl.int64)
    if size > room:
        key = _estimate(scores, size, (count + room) * 0.5, LANES)
    low, high = tl.full((), -INFINITY_KEY - 1, tl.int64), tl.full((), 1 << 40, tl.int64)
    step = tl.full((), 1 << 20, tl.int64)  # About a tenth of the score.
    listed, floor, searching = 0, 0.0, tl.full((), 1, tl.int1)
    while searching:
        limit = _order_preserving(key.to(tl.int32)).to(tl.float32, bitcast=True)
        listed, below, floor = _list_under(scores, size, limit, out, room, LANES)
        if listed > room:
            high = _key(below).to(tl.int64) + 1
            key = tl.maximum(high - step, (low + high) >> 1)
        else:
            low = tl.maximum(key, _key(floor))
            searching = (listed < count) & (low < tl.minimum(high - 1, INFINITY_KEY))
            key = tl.minimum(tl.minimum(low + step, (low + high) >> 1), INFINITY_KEY)
        step = tl.minimum(2 * step, 1 << 30)
    return listed, floor


@triton.jit(do_not_specialize=["depth", "count", "room"])
def pick_groups(
    queries, groups, scores, stride, depth, count, room, ROWS: tl.constexpr, LANES: tl.constexpr
):
    """Write each query's best groups, then at `room` how many they are and the others' floor."""
    query = tl.program_id(0)
    fields, out = queries + query * QUERY_FIELDS, groups + query * (room + 2)
    size = tl.cdiv(tl.load(fields + 1) - tl.load(fields + 2), depth * ROWS) * ROWS
    listed, floor = _select(scores + query * stride, size, count, out, room, LANES)
    tl.store(out + room, listed)
    tl.store(out + room + 1, floor.to(tl.int32, bitcast=True))


@triton.jit
def _row_at(place, exists, picked, fields, depth, ROWS: tl.constexpr):
    """The row at a place in a query's picked groups, laid end to end."""
    group = tl.load(picked + place // depth, exists, 0)
    return tl.load(fields + 2) + (group // ROWS * depth + place % depth) * ROWS + group % ROWS


@triton.jit(do_not_specialize=["depth", "room", "blocks"])
def score_groups(
    rows, vectors, queries, groups, scores, stride, depth, room, blocks,
    WIDTH: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
    NORM: tl.constexpr,
):  # fmt: skip
    """Score every row of the picked groups; `blocks` programs serve a query."""
    query, first = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK
    picked = groups + query * (room + 2)
    size = tl.load(picked + room) * depth
    if first < size:
        fields, vector = queries + query * QUERY_FIELDS, vectors + query * 2 * WIDTH
        place = first + tl.arange(0, BLOCK)
        row = _row_at(place, place < size, picked, fields, depth, ROWS)
        inside = (place < size) & (row >= tl.load(fields)) & (row < tl.load(fields + 1))
        totals = tl.zeros((BLOCK, CHUNK), tl.float32)
        for feature in range(0, WIDTH, CHUNK):
            j = feature + tl.arange(0, CHUNK)[None, :]
            values = rows + row.to(tl.int64)[:, None] * WIDTH + j
            gaps = tl.load(values, inside[:, None] & (j < WIDTH), 0.0)
            gaps *= tl.load(vector + WIDTH + j, j < WIDTH, 0.0)
            gaps -= tl.load(vector + j, j < WIDTH, 0.0)
            totals += tl.abs(gaps) if NORM == L1 else gaps * gaps
        total = tl.where(inside, tl.sum(totals, 1), INFINITY)
        tl.store(scores + query * stride + place, total, place < size)


@triton.jit(do_not_specialize=["depth", "count", "room"])
def pick_rows(
    queries, groups, scores, stride, depth, count, room, candidates, floors,
    ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """Write each query's `room` candidates and its floor."""
    query = tl.program_id(0)
    picked, out = groups + query * (room + 2), candidates + query * room
    size = tl.load(picked + room) * depth
    listed, floor = _select(scores + query * stride, size, count, out, room, LANES)
    floor = tl.minimum(floor, tl.load(picked + room + 1).to(tl.float32, bitcast=True))
    tl.store(floors + query, floor)
    for first in range(0, room, LANES):
        slot = first + tl.arange(0, LANES)
        place = tl.load(out + slot, slot < listed, 0)
        row = _row_at(place, slot < listed, picked, queries + query * QUERY_FIELDS, depth, ROWS)
        tl.store(out + slot, tl.where(slot < listed, row, -1), slot < room)

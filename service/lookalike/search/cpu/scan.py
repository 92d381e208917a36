"""A threaded scan that keeps scores in registers and only the best in memory."""

import math

import numpy as np
from numpy.typing import NDArray

from lookalike import threads
from lookalike.compiled import inlined, kernel, leaf
from lookalike.search.cpu.shortlist import Rows, aligned, prune, room_for
from lookalike.search.cpu.tile import (
    BLOCK,
    HALF_ROUNDING,
    HALF_UNDERFLOW,
    QUERIES,
    lowest_bit,
    score_tile,
    to_half,
    weigh_block,
)
from lookalike.search.engine import Proposal, join
from lookalike.search.metric import Floats, Integers, Singles
from lookalike.search.queries import narrow, share, tile_up, useful_threads
from lookalike.search.space import Batch, Rounding, Space, float32_rounding

_RUN_BYTES = 16_000  # Weighed blocks that stay in the L1 cache while every query reads them.
_RUNS_TOGETHER = 16  # Read in order, for the sake of the processor's prefetching.
_TASK_BYTES = 600_000  # A task's queries and their best rows stay in the L2 cache.
_QUERIES_PER_THREAD = 48  # With fewer, reading rows costs more than scoring: split the rows.
_VALUES_PER_THREAD = 4_000_000


class Scan:
    def __init__(self, space: Space) -> None:
        self._rounding = Rounding(float32_rounding(space.width), HALF_ROUNDING, HALF_UNDERFLOW)
        self._manhattan = space.manhattan
        blocks = -(-len(space.rows) // BLOCK)
        self._packed = aligned(blocks * space.width * BLOCK // 2).view(np.int16)
        shaped = self._packed.reshape(blocks, space.width, BLOCK)

        def pack(part: slice) -> None:
            target = shaped[part.start // BLOCK : part.stop // BLOCK]
            flat = np.zeros((len(target) * BLOCK, space.width), np.float32)
            space.project_rows(part, flat)
            _pack(flat, target)

        threads.run(pack, space.chunks(BLOCK))

    def propose(self, batch: Batch, count: int) -> Proposal:
        queries, width = batch.points.shape
        costs = (batch.hi - batch.lo) * width + 4000 * count
        padding = max(1, 16 // queries)  # A lone query costs what a few tiles' worth do.
        workers = useful_threads(int(costs.sum()) * padding, _VALUES_PER_THREAD)
        parts = max(1, workers * _QUERIES_PER_THREAD // max(queries, _QUERIES_PER_THREAD))
        rounds = 1 + queries * (4 * width + 16 * count) // (_TASK_BYTES * workers)
        chunks = share(costs, min(queries // QUERIES, workers // parts * rounds))
        found = [Proposal.empty(queries, room_for(count), self._rounding) for _ in range(parts)]

        def work(task: tuple[int, slice]) -> None:
            part, some = task
            lo, hi = narrow(batch.lo[some], batch.hi[some], part, parts)
            asked = batch.points[some], batch.weights, batch.groups[some], lo, hi
            out = found[part].rows[some], found[part].floors[some]
            plan = tile_up(batch.groups[some], lo, hi, QUERIES)
            _scan(self._packed, self._manhattan, *asked, batch.ceilings[some], plan, count, *out)

        threads.run(work, [(part, some) for some in chunks for part in range(parts)])
        return join(found)


@kernel
def _pack(rows: Singles, blocks: NDArray[np.int16]) -> None:
    """Half precision halves the time of a lone query, which is that of reading the rows."""
    halves, values = np.empty(rows.size, np.int16), rows.reshape(-1)
    for i in range(len(values)):
        halves[i] = to_half(values[i])
    width = rows.shape[1]
    for block in range(len(blocks)):
        for j in range(width):
            for lane in range(BLOCK):
                blocks[block, j, lane] = halves[np.uint64((block * BLOCK + lane) * width + j)]


@kernel
def _lay_out(points: Singles, plan: Integers, manhattan: bool) -> Singles:
    """Each tile's points, feature by feature, as `score_tile` takes them."""
    width = points.shape[1]
    tiled = np.empty(len(plan) * width * QUERIES, np.float32)
    for t in range(len(plan)):
        for slot in range(QUERIES):
            q = min(plan[t, 0] + slot, plan[t, 1] - 1)
            for j in range(width):
                tiled[(t * width + j) * QUERIES + slot] = points[q, j] * (1 if manhattan else -2)
    return tiled


@kernel
def _scan(
    packed: NDArray[np.int16],
    manhattan: bool,
    points: Singles,
    weights: Singles,
    groups: Integers,
    lo: Integers,
    hi: Integers,
    ceilings: Floats,
    plan: Integers,
    count: int,
    candidates: Rows,
    floors: Floats,
) -> None:
    """Fill `candidates` with at least the `count` best rows of each range, and `floors`."""
    queries, width = points.shape
    most, stride = candidates.shape[1], (width + 1) * BLOCK
    tiled = _lay_out(points, plan, manhattan)
    first, last = lo[0] // BLOCK, 0
    limits = np.empty(len(plan) * QUERIES, np.float32)
    for t in range(len(plan)):
        first, last = min(first, plan[t, 2] // BLOCK), max(last, -(-plan[t, 3] // BLOCK))
        for slot in range(QUERIES):
            q = plan[t, 0] + slot
            limit = ceilings[q] - _own_term(points, q, manhattan) if q < plan[t, 1] else -np.inf
            limits[t * QUERIES + slot] = limit

    room = 2 * most + BLOCK
    scores, rows = np.empty(queries * room, np.float32), np.empty(queries * room, np.int32)
    held = np.zeros(queries, np.int64)
    run = max(1, _RUN_BYTES // (4 * stride))
    weighed, tile = aligned(run * stride), aligned(QUERIES * BLOCK)
    masks = np.empty(QUERIES, np.int64)

    together = max(1, min(_RUNS_TOGETHER, (last - first) // (32 * run)))
    stretches = -(-(last - first) // (run * together))
    leap = _leap(stretches)
    for visit in range(stretches * together):
        start = first + (visit // together * leap % stretches * together + visit % together) * run
        stop, ready = min(start + run, last), -1
        for t in range(len(plan)):
            begin, end = max(start, plan[t, 2] // BLOCK), min(stop, -(-plan[t, 3] // BLOCK))
            if begin >= end:
                continue
            lead = plan[t, 0]
            if ready != groups[lead]:
                ready = groups[lead]
                for block in range(start, stop):
                    source, at = block * width * BLOCK, (block - start) * stride
                    weigh_block(
                        packed, source, weights, ready * width, weighed, at, width, manhattan
                    )
            for block in range(begin, end):
                at, points_at = (block - start) * stride, t * width * QUERIES
                hits = score_tile(
                    weighed,
                    at,
                    tiled,
                    points_at,
                    limits,
                    t * QUERIES,
                    width,
                    manhattan,
                    tile,
                    masks,
                )
                while hits:
                    slot = lowest_bit(hits)
                    hits &= hits - 1
                    q, base = lead + slot, block * BLOCK
                    mask = masks[slot] & _below(hi[q] - base) & ~_below(lo[q] - base)
                    size = held[q]
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        place = np.uint64(q * room + size)
                        scores[place] = tile[np.uint64(slot * BLOCK + lane)]
                        rows[place] = base + lane
                        size += 1
                    if size > 2 * most:
                        size, limit = prune(scores, rows, q * room, size, count, count + most // 4)
                        limits[t * QUERIES + slot] = limit
                    held[q] = size

    for t in range(len(plan)):
        for q in range(plan[t, 0], plan[t, 1]):
            size, limit = held[q], limits[t * QUERIES + q - plan[t, 0]]
            if size > most:
                size, limit = prune(scores, rows, q * room, size, count, most)
            for i in range(most):
                candidates[q, i] = rows[q * room + i] if i < size else -1
            floors[q] = limit + _own_term(points, q, manhattan)


@leaf
def _own_term(points: Singles, q: int, manhattan: bool) -> float:
    """What the scores of a tile lack."""
    total = 0.0
    for j in range(points.shape[1]):
        value = np.float64(points[q, j])
        total += -value if manhattan else value * value
    return total


@inlined
def _leap(stretches: int) -> int:
    """A stride that visits every stretch once, spread out.

    In time order, a drifting series would come ever nearer to a recent query, and nearly every
    row would be a new best.
    """
    leap = int(stretches * 0.618) + 1
    while math.gcd(leap, stretches) > 1:
        leap += 1
    return leap


@inlined
def _below(position: int) -> int:
    """A mask of the bits below `position`, which may lie outside 0 to 64."""
    return -1 if position >= 64 else (1 << max(position, 0)) - 1

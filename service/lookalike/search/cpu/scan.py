"""A threaded scan that keeps scores in registers and only the best in memory.

Rows are stored in strided partitions, so each is an even sample of every range, and the partitions
are scanned one after another. After a share of them, only about that share of the best rows can
have been met, so the rest are dropped early: keeping rows costs more than scoring them. If that
guess is ever wrong, the floor shows it and the search is repeated.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import inlined, kernel, leaf
from lookalike.search.cpu.shortlist import Rows, aligned, aligned_large, prune, room_for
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
from lookalike.search.engine import Proposal, join, with_spare
from lookalike.search.queries import narrow, share, tile_up, useful_threads
from lookalike.search.space import Batch, Rounding, Singles, Space, float32_rounding

_RUN_BYTES = 16_000  # Weighed blocks that stay in the L1 cache while every query reads them.
_PARTITIONS = 17  # A prime, so that a panel's entities seldom fall into step with it.
_STAGES = (1, 4, 9, _PARTITIONS)  # How many partitions are done each time the shortlists are cut.
_SLAB = _PARTITIONS * BLOCK  # The consecutive rows that give each partition one block.
_TASK_BYTES = 600_000  # A task's queries and their best rows stay in the L2 cache.
_QUERIES_PER_THREAD = 48  # With fewer, reading rows costs more than scoring: split the rows.
_VALUES_PER_THREAD = 4_000_000


class Scan:
    def __init__(self, space: Space) -> None:
        self._rounding = Rounding(float32_rounding(space.width), HALF_ROUNDING, HALF_UNDERFLOW)
        self._norm = space.norm.value
        slabs = -(-len(space.rows) // _SLAB)
        self._packed = aligned_large(slabs * _SLAB * space.width // 2).view(np.int16)
        partitions = self._packed.reshape(_PARTITIONS, slabs, space.width, BLOCK)

        def pack(part: slice) -> None:
            first, end = part.start // _SLAB, min(slabs, part.stop // _SLAB)
            flat = np.zeros(((end - first) * _SLAB, space.width), np.float32)
            space.project_rows(part, flat)
            _pack(flat, partitions, first)

        threads.run(pack, space.chunks(_SLAB))

    def propose(self, batch: Batch, k: int) -> Proposal:
        (queries, width), count = batch.points.shape, with_spare(k)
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
            _scan(self._packed, self._norm, *asked, batch.ceilings[some], plan, count, *out)

        threads.run(work, [(part, some) for some in chunks for part in range(parts)])
        return join(found)


@kernel
def _pack(rows: Singles, partitions: NDArray[np.int16], first: int) -> None:
    """Half precision halves the time of a lone query, which is that of reading the rows."""
    halves, values = np.empty(rows.size, np.int16), rows.reshape(-1)
    for i in range(len(values)):
        halves[i] = to_half(values[i])
    width = rows.shape[1]
    for slab in range(len(rows) // _SLAB):
        for partition in range(_PARTITIONS):
            for j in range(width):
                for lane in range(BLOCK):
                    at = (slab * _SLAB + lane * _PARTITIONS + partition) * width + j
                    partitions[partition, first + slab, j, lane] = halves[np.uint64(at)]


@kernel
def _lay_out(points: Singles, plan: Ints, norm: int) -> Singles:
    """Each tile's points, feature by feature, as `score_tile` takes them."""
    width = points.shape[1]
    tiled = np.empty(len(plan) * width * QUERIES, np.float32)
    for t in range(len(plan)):
        for slot in range(QUERIES):
            q = min(plan[t, 0] + slot, plan[t, 1] - 1)
            for j in range(width):
                tiled[(t * width + j) * QUERIES + slot] = points[q, j] * (1 if norm == 1 else -2)
    return tiled


@kernel
def _scan(
    packed: NDArray[np.int16],
    norm: int,
    points: Singles,
    weights: Singles,
    groups: Ints,
    lo: Ints,
    hi: Ints,
    ceilings: Floats,
    plan: Ints,
    count: int,
    candidates: Rows,
    floors: Floats,
) -> None:
    """Fill `candidates` with at least the `count` best rows of each range, and `floors`."""
    queries, width = points.shape
    most, room = candidates.shape[1], 2 * candidates.shape[1] + BLOCK
    limits = np.full(len(plan) * QUERIES, -np.inf, np.float32)  # By tile and place in it.
    places, held = np.empty(queries, np.int64), np.zeros(queries, np.int64)
    for t in range(len(plan)):
        for q in range(plan[t, 0], plan[t, 1]):
            places[q] = t * QUERIES + q - plan[t, 0]
            limits[places[q]] = ceilings[q] - _own_term(points, q, norm)
    scores, rows = np.empty(queries * room, np.float32), np.empty(queries * room, np.int32)
    stride = (width + 1) * BLOCK
    weighed = aligned(max(1, _RUN_BYTES // (4 * stride)) * stride)
    tiled, tile, masks = (
        _lay_out(points, plan, norm),
        aligned(QUERIES * BLOCK),
        np.empty(QUERIES, np.int64),
    )

    done = 0
    for stage in _STAGES:
        seen = stage / _PARTITIONS
        keep = min(count, int(count * seen + 3 * np.sqrt(count * seen * (1 - seen)) + 2))
        for partition in range(done, stage):
            _scan_partition(
                packed, partition, norm, weights, groups, lo, hi, plan, tiled,
                weighed, tile, masks, keep, limits, held, scores, rows,
            )  # fmt: skip
        done, spare = stage, most if stage == _PARTITIONS else keep + keep // 8
        for q in range(queries):
            if held[q] > spare:
                held[q], limits[places[q]] = prune(scores, rows, q * room, held[q], keep, spare)

    for q in range(queries):
        for i in range(most):
            candidates[q, i] = rows[q * room + i] if i < held[q] else -1
        floors[q] = limits[places[q]] + _own_term(points, q, norm)


@leaf
def _scan_partition(
    packed: NDArray[np.int16], partition: int, norm: int,
    weights: Singles, groups: Ints, lo: Ints, hi: Ints, plan: Ints, tiled: Singles,
    weighed: Singles, tile: Singles, masks: Ints,
    keep: int, limits: Singles, held: Ints, scores: Singles, rows: Rows,
) -> None:  # fmt: skip
    """Add a partition's rows to the shortlists, a run of weighed blocks at a time."""
    width, room = weights.shape[1], len(scores) // len(held)
    stride, origin = (width + 1) * BLOCK, partition * (len(packed) // _PARTITIONS)
    first, last, run = lo[0] // _SLAB, 0, len(weighed) // stride
    for t in range(len(plan)):
        first, last = min(first, plan[t, 2] // _SLAB), max(last, -(-plan[t, 3] // _SLAB))
    runs = -(-(last - first) // run)
    leap = 1 if partition else _leap(runs)
    for visit in range(runs):
        start = first + visit * leap % runs * run
        stop, group = min(start + run, last), -1
        for t in range(len(plan)):
            begin, end = max(start, plan[t, 2] // _SLAB), min(stop, -(-plan[t, 3] // _SLAB))
            if begin < end and group != groups[plan[t, 0]]:
                group = groups[plan[t, 0]]
                for slab in range(start, stop):
                    source, at = origin + slab * width * BLOCK, (slab - start) * stride
                    weigh_block(packed, source, weights, group * width, weighed, at, width, norm)
            for slab in range(begin, end):
                at, place = (slab - start) * stride, t * QUERIES
                hits = score_tile(
                    weighed, at, tiled, place * width, limits, place, width, norm, tile, masks
                )
                while hits:
                    slot = lowest_bit(hits)
                    hits &= hits - 1
                    q, base = np.uint64(plan[t, 0] + slot), slab * _SLAB + partition
                    mask = masks[slot] & _below(hi[q] - base) & ~_below(lo[q] - base)
                    at, size = int(np.int64(q)) * room, held[q]
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        scores[np.uint64(at + size)] = tile[np.uint64(slot * BLOCK + lane)]
                        rows[np.uint64(at + size)] = base + lane * _PARTITIONS
                        size += 1
                    if size > 2 * keep:
                        size, limit = prune(scores, rows, at, size, keep, keep + keep // 4)
                        limits[place + slot] = limit
                    held[q] = size


@leaf
def _own_term(points: Singles, q: int, norm: int) -> float:
    """What the scores of a tile lack."""
    total = 0.0
    for j in range(points.shape[1]):
        value = np.float64(points[q, j])
        total += -value if norm == 1 else value * value
    return total


@inlined
def _leap(runs: int) -> int:
    """A stride that visits every run once, spread out.

    In time order, a drifting series would come ever nearer to a recent query, and nearly every
    row would be a new best.
    """
    leap = int(runs * 0.618) + 1
    while math.gcd(leap, runs) > 1:
        leap += 1
    return leap


@inlined
def _below(distance: int) -> int:
    """A mask of a block's lanes that lie fewer than `distance` rows past its first."""
    return (
        -1
        if distance > _SLAB - _PARTITIONS
        else (1 << (max(distance, 0) + _PARTITIONS - 1) // _PARTITIONS) - 1
    )

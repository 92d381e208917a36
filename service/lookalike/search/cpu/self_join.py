"""A self-join, for rows that are also the queries: each pair is scored once, for both.

It only proposes. The index ranks and proves as for any engine, and what it cannot prove goes to
the usual one. Rows are taken from the centre outwards. Central rows are the likeliest neighbours
and have the nearest ones, so limits fall early, and a query's is seldom below an earlier row's.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lookalike.arrays import Ints
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.backend import Backend
from lookalike.search.cpu.shortlist import aligned
from lookalike.search.cpu.tile import BLOCK, QUERIES, lowest_bit, score_tile
from lookalike.search.engine import Engine, Proposal, Route, Tally, Trial
from lookalike.search.metric import Norm
from lookalike.search.space import Batch, Rounding, Singles, Space, float32_rounding

_MIN_ROWS = 2000
_MIN_FEATURES = 24  # With fewer, keeping the best rows costs more than scoring them.
_MAX_NEIGHBORS = 40
_SPARE = 3  # Candidates beyond k, so that the proof has a gap to work with.
_EMPTY = 0x7F800000_FFFFFFFF  # A key is a score's bits, then a row: here infinity and -1.
_TILES_AT_ONCE = 100  # Their queries stay in the L2 cache while every block meets them.


@dataclass(frozen=True)
class SelfJoin:
    """In place of the backend, for one search whose first queries are the rows, in order.

    It uses one thread, so it suits callers that search many cross-sections at once.
    """

    backend: Backend
    queries: int
    k: int

    def route(
        self, work: int, features: int, rows: int, searched: int, trial: Trial | None = None
    ) -> Route | None:
        usual = self.backend.route(work, features, rows, searched, trial)
        pays = rows >= _MIN_ROWS and features >= _MIN_FEATURES and self.k <= _MAX_NEIGHBORS
        if usual is None or usual.engine != "simd" or not pays:
            return usual
        return replace(usual, build=partial(_Engine, self, usual))

    def record(self, route: Route, tally: Tally) -> None:
        self.backend.record(route, tally)

    def step_down(self, route: Route, error: Exception) -> None:
        if route.device == "cpu":
            raise error
        self.backend.step_down(route, error)


class _Engine:
    def __init__(self, search: SelfJoin, usual: Route, space: Space) -> None:
        self._search, self._route, self._space = search, usual, space
        self._due = space.norm == Norm.L2

    @cached_property
    def _usual(self) -> Engine:
        return self._route.build(self._space)

    def propose(self, batch: Batch, k: int) -> Proposal:
        due, self._due = self._due, False
        if due and len(batch.points) == self._search.queries:
            return _propose(batch, len(self._space.rows), self._search.k)
        return self._usual.propose(batch, k)


def _propose(batch: Batch, rows: int, k: int) -> Proposal:
    points, sizes = batch.points, batch.sizes.astype(np.float32)
    order = np.r_[np.argsort(sizes[:rows]), rows : len(points)]
    blocks, limits = _blocks(points, sizes, order[:rows]), np.full_like(sizes, np.inf)
    best = _scan(blocks, rows, _tiles(points, order), sizes[order], limits, k + _SPARE).astype(
        np.int32
    )
    # Adding a query's size to its scores rounds once more than the usual scan does.
    found = Proposal.empty(
        len(points), k + _SPARE - 1, Rounding(2 * float32_rounding(points.shape[1]))
    )
    found.rows[order], found.floors[order] = np.r_[order, -1][best[:, :-1]], limits
    return found


@kernel
def _blocks(points: Singles, sizes: Singles, rows: Ints) -> Singles:
    """Those rows as weighed blocks, padded with rows that score infinity."""
    width, count = points.shape[1], -(-len(rows) // BLOCK)
    blocks = aligned(count * (width + 1) * BLOCK).reshape(count, width + 1, BLOCK)
    for at in range(count * BLOCK):
        block, point = blocks[at // BLOCK], points[rows[min(at, len(rows) - 1)]]
        for j in range(width):
            block[j, at % BLOCK] = point[j]
        block[width, at % BLOCK] = sizes[rows[at]] if at < len(rows) else np.inf
    return blocks


@kernel
def _tiles(points: Singles, queries: Ints) -> Singles:
    """Those queries as `score_tile` takes them, padded with the last."""
    tiles = np.empty((-(-len(queries) // QUERIES), points.shape[1], QUERIES), np.float32)
    for at in range(len(tiles) * QUERIES):
        tile, point = tiles[at // QUERIES], points[queries[min(at, len(queries) - 1)]]
        for j in range(len(point)):
            tile[j, at % QUERIES] = -2 * point[j]
    return tiles


@kernel
def _scan(
    blocks: Singles, rows: int, tiles: Singles, sizes: Singles, limits: Singles, count: int
) -> Ints:
    """The keys of each query's `count` best rows, in order. No other scores under its limit."""
    queries, width, stride = len(sizes), tiles.shape[1], blocks[0].size
    best, masks = np.full(queries * count, _EMPTY), np.empty(QUERIES, np.int64)
    scores, bars = aligned(QUERIES * BLOCK), np.empty(QUERIES, np.float32)
    for first in range(0, len(tiles), _TILES_AT_ONCE):
        last = min(first + _TILES_AT_ONCE, len(tiles))
        for b in range(min(len(blocks), -(-last * QUERIES // BLOCK))):
            highest = limits[b * BLOCK : min(rows, (b + 1) * BLOCK)].max()
            for t in range(max(first, b * BLOCK // QUERIES), last):
                for slot in range(QUERIES):
                    q = np.uint64(min(t * QUERIES + slot, queries - 1))
                    bars[slot] = (max(limits[q], highest) if q < rows else limits[q]) - sizes[q]
                at = b * stride, t * width * QUERIES
                hits = score_tile(blocks, at[0], tiles, at[1], bars, 0, width, 2, scores, masks)
                while hits:
                    slot = lowest_bit(hits)
                    hits &= hits - 1
                    query = t * QUERIES + slot
                    if query < queries:
                        _offer(
                            best,
                            count,
                            limits,
                            rows,
                            query,
                            sizes[query],
                            scores,
                            slot * BLOCK,
                            masks[slot],
                            b * BLOCK,
                        )
    return best.reshape(queries, count)


@leaf
def _offer(
    best: Ints,
    count: int,
    limits: Singles,
    rows: int,
    query: int,
    size: np.float32,
    scores: Singles,
    at: int,
    mask: int,
    base: int,
) -> None:
    """Offer the marked rows of a block to a query, and the query to them."""
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        row, score = base + lane, max(scores[np.uint64(at + lane)] + size, np.float32(0))
        if row <= query and score < limits[np.uint64(query)]:
            limits[np.uint64(query)] = _keep(best, query * count, count, row, score)
        if row < query < rows and score < limits[np.uint64(row)]:
            limits[np.uint64(row)] = _keep(best, row * count, count, query, score)


@leaf
def _keep(best: Ints, at: int, count: int, row: int, score: np.float32) -> np.float32:
    """Sort a row into `count` keys, with no branch to mispredict. Returns the last one's score."""
    key = np.int64(np.float32(score).view(np.int32)) << 32 | row
    for place in range(count):
        held = best[np.uint64(at + place)]
        best[np.uint64(at + place)], key = min(held, key), max(held, key)
    return np.int32(best[np.uint64(at + count - 1)] >> 32).view(np.float32)

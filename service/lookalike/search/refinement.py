"""An engine proposes, float64 ranks, and whatever is not proven is searched again."""

import numpy as np

from lookalike.search import exact
from lookalike.search.engine import Engine, Proposal, Tally, with_spare
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Batch, Space

_CANDIDATES_AT_ONCE = 1 << 23
_WIDENING, _ROUNDS = 16, 3


class Refinement:
    """One search, which writes to `out`."""

    def __init__(self, space: Space, engine: Engine, out: Found) -> None:
        self._space, self._engine, self._out = space, engine, out
        self.tally = Tally()
        queries, k = out.rows.shape
        self._counts = [k, *((k + 8) * _WIDENING**turn for turn in range(1, _ROUNDS))]
        self._ceilings = np.full(queries, np.inf)

    def run(self, queries: Queries, turn: int = 0) -> None:
        """Search in the order that engines need, in chunks of bounded memory."""
        keys = (queries.scale_ids << 31) | queries.hi
        if len(keys) > 1 and (keys[1:] < keys[:-1]).any():
            queries = queries.pick(np.argsort(keys))
        step = max(1, _CANDIDATES_AT_ONCE // with_spare(self._counts[turn]))
        for start in range(0, len(keys), step):
            self._try(queries.pick(slice(start, start + step)), turn)

    def _propose_and_rank(self, queries: Queries, batch: Batch, k: int, out: Found) -> Proposal:
        proposal = self._engine.propose(batch, k)
        exact.rank(self._space.rows, self._space.metric, queries, proposal.rows, out)
        return proposal

    def _try(self, queries: Queries, turn: int) -> None:
        space, out, slots = self._space, self._out, queries.slots
        batch = space.batch(queries, self._ceilings[slots])
        # Kept on `self`, a bound method would hold the results and rows until a collection.
        answer = getattr(self._engine, "answer", self._propose_and_rank)
        proposal = answer(queries, batch, self._counts[turn], out)
        furthest = out.distances[slots, -1]
        bounds = space.score_bounds(queries, batch, furthest, proposal.rounding)
        unproven = ~((proposal.floors > bounds) | (proposal.floors == np.inf))
        if not unproven.any():
            return
        # A little above the bound, so that a floor at the ceiling is a proof.
        self._ceilings[slots] = 1.01 * np.minimum(bounds, 1e30) + 2.0**-20 * batch.sizes
        # More candidates are worth a scan only while they are few beside the rows that a stream
        # would read, and a stream stops as soon as it has k duplicates of the query.
        ends = np.where(furthest == 0, out.rows[slots, -1], queries.hi)
        widen = (ends - queries.lo > 8 * _WIDENING * with_spare(self._counts[turn])) & (
            turn + 1 < _ROUNDS
        )
        if len(some := np.flatnonzero(unproven & widen)):
            self.tally.retries += len(some)
            self.run(queries.pick(some), turn + 1)
        if len(some := np.flatnonzero(unproven & ~widen)):
            self.tally.fallbacks += len(some)
            exact.stream(space.rows, space.metric, queries.pick(some), out)

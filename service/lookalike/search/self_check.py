"""Trying an engine on made-up rows, before its answers are trusted.

Right answers alone show little. The float64 scan repairs whatever an engine leaves unproven, so
it must leave nothing; and the proof believes the engine's floors, so they must be true.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.arrays import Floats
from lookalike.errors import DeviceError
from lookalike.search import exact
from lookalike.search.engine import Engine, Tally
from lookalike.search.metric import Metric
from lookalike.search.queries import Found, Queries
from lookalike.search.refinement import Refinement
from lookalike.search.space import Space

MIN_ROWS, MAX_ROWS, _VALUES = 3000, 24_000, 400_000
_FACTORS = 4  # So few that neighbours' distances differ by more than rounding, at any width.


@dataclass(frozen=True)
class Case:
    """Half of the queries search every row, and each of the others a range of its own."""

    kind: Any = "euclidean"
    mixed: bool = False
    width: int = 16
    queries: int = 64
    k: int = 10
    shared: bool = True  # Whether each half shares its scales.

    def make(self) -> tuple[Space, Queries]:
        random, count = np.random.default_rng(0), self.queries
        size = min(max(_VALUES // self.width, MIN_ROWS), MAX_ROWS)
        rows, points = (random.standard_normal((n, _FACTORS)) for n in (size, count))
        points *= min(1, (16 / self.width) ** 0.5)  # Rounding grows with width and with size.
        loadings, slots = random.standard_normal((_FACTORS, self.width)), np.arange(count)
        ranged = slots >= count // 2
        lo, hi = random.integers(size // 4, size=(2, count)) * ranged
        if self.mixed:
            space = Space(rows, Metric(self.kind, loadings))
            return space, Queries(points, np.ones((1, _FACTORS)), slots, lo, size - hi, 0 * slots)
        scales = random.uniform(0.5, 2, (count, self.width))
        ids = ranged.astype(np.int64) if self.shared else slots
        space = Space(rows @ loadings, Metric(self.kind))
        return space, Queries(points @ loadings, scales, slots, lo, size - hi, ids)


def check(build: Callable[[Space], Engine], case: Case) -> None:
    """Raise unless the engine's floors are true, and it gives the right answers at once."""
    space, queries = case.make()
    engine = build(space)
    if not _floors_hold(space, engine, queries, case.k):
        raise DeviceError("the engine's self-check found a row under the floor that it claimed")
    tally = _search(space, engine, queries, case.k)
    if tally.retries or tally.fallbacks:
        raise DeviceError("the engine's self-check needed a retry or the float64 scan")


def check_answers(build: Callable[[Space], Engine], case: Case) -> None:
    """For the CPU's engine, to which there is no alternative, and whose retries cost little."""
    space, queries = case.make()
    _search(space, build(space), queries, case.k)


def _search(space: Space, engine: Engine, queries: Queries, k: int) -> Tally:
    found = Found.empty(len(queries.slots), k)
    refinement = Refinement(space, engine, found)
    refinement.run(queries)
    if not all(map(np.array_equal, found, _nearest(space, queries, k))):
        raise DeviceError("the engine's self-check gave a wrong answer")
    return refinement.tally


def _floors_hold(space: Space, engine: Engine, queries: Queries, k: int) -> bool:
    queries = queries.pick(np.lexsort((queries.hi, queries.scale_ids)))  # As engines take them.
    batch = space.batch(queries, np.full(len(queries.slots), np.inf))
    proposal = engine.propose(batch, k)
    rows, distances = _nearest(space, queries, proposal.rows.shape[1] + 1)
    left_out: Floats = np.array(
        [
            distances[slot, ~np.isin(rows[slot], listed)].min(initial=np.inf)
            for slot, listed in zip(queries.slots, proposal.rows, strict=True)
        ]
    )
    return bool(
        (proposal.floors <= space.score_bounds(queries, batch, left_out, proposal.rounding)).all()
    )


def _nearest(space: Space, queries: Queries, k: int) -> Found:
    found = Found.empty(len(queries.slots), k)
    exact.stream(space.rows, space.metric, queries, found)
    return found

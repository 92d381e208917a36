"""What an engine owes the index: likely rows, and a floor under the scores of all the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats
from lookalike.search.space import Batch, Rounding, Space


@dataclass(frozen=True)
class Proposal:
    """Candidates per query, in any order, with -1 in unused places.

    No other row in a query's range scored under its floor, which is infinite if there is none.
    """

    rows: NDArray[np.int32]  # (queries, any)
    floors: Floats
    rounding: Rounding

    @classmethod
    def empty(cls, queries: int, room: int, rounding: Rounding) -> "Proposal":
        return cls(np.empty((queries, room), np.int32), np.empty(queries), rounding)


def join(proposals: Sequence[Proposal]) -> Proposal:
    """Pool what was proposed for the same queries from separate stretches of the rows."""
    if len(proposals) == 1:
        return proposals[0]
    floors = np.minimum.reduce([proposal.floors for proposal in proposals])
    return Proposal(np.hstack([each.rows for each in proposals]), floors, proposals[0].rounding)


def stack(proposals: Sequence[Proposal]) -> Proposal:
    """Put together what was proposed for consecutive chunks of a batch."""
    if len(proposals) == 1:
        return proposals[0]
    floors = np.concatenate([proposal.floors for proposal in proposals])
    return Proposal(np.vstack([each.rows for each in proposals]), floors, proposals[0].rounding)


def with_spare(k: int) -> int:
    """How many candidates usually put the floor clear of rounding, if products cancel."""
    return k + k // 8 + 8


class Engine(Protocol):
    """One that can do `exact.rank`'s work sooner also has `answer(queries, batch, k, out)`,
    which proposes and ranks into `out`. Only the floors and rounding of its proposal are read."""

    def propose(self, batch: Batch, k: int) -> Proposal:
        """The k best-scoring rows in each query's range, and enough more to prove them."""


@dataclass(frozen=True)
class Route:
    """An engine on a device, ready to be built for some rows."""

    engine: str
    device: str
    build: Callable[[Space], Engine]


@dataclass
class Tally:
    """What a route did in a search."""

    queries: int = 0
    retries: int = 0  # Queries proposed again, with more candidates.
    fallbacks: int = 0  # Queries that the float64 scan answered after the engine.
    seconds: float = 0.0


class Trial(NamedTuple):
    """A search that a router may time before it chooses a route."""

    queries: int
    k: int
    run: Callable[[Route, slice], object]  # Searches those of the queries by that route.

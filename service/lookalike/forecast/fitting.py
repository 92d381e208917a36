"""A spec and a table to a fitted model."""

from dataclasses import dataclass
from datetime import datetime

from lookalike.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import FitSummary, ModelSpec
from lookalike.tables import Table


@dataclass(frozen=True, eq=False)
class Fitted:
    """Immutable, and a pure function of the table, the spec and the cutoff."""

    spec: ModelSpec
    summary: FitSummary
    nbytes: int


def fit(
    table: Table, spec: ModelSpec, backend: Backend, cache: Cache, cutoff: datetime | None = None
) -> Fitted:
    """Fit `spec`, using only what was known by `cutoff`."""
    raise NotImplementedError

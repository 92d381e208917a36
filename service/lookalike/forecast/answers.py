"""Forecasts and neighbours as frames with a row per query."""

from dataclasses import dataclass

import polars as pl

from lookalike.forecast.fitting import Fitted
from lookalike.forecast.queries import AsOf, Queries


@dataclass(frozen=True, eq=False)
class Answer:
    """A row per query, with the fields of `Forecast` or `Neighborhood` as columns."""

    frame: pl.DataFrame
    device: str

    def json(self) -> bytes:
        """The `results` list of a reply."""
        raise NotImplementedError


def predict(
    fitted: Fitted, queries: Queries | None = None, as_of: AsOf | None = None, k: int | None = None
) -> Answer:
    """Forecast each query, or else the states stored at the latest time up to `as_of`."""
    raise NotImplementedError


def neighbors(
    fitted: Fitted, queries: Queries | None = None, as_of: AsOf | None = None, k: int | None = None
) -> Answer:
    """The rows behind the forecasts that `predict` gives for the same arguments."""
    raise NotImplementedError

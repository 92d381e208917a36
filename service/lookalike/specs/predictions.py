"""The requests that a model answers, and its replies."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.distance import Strict
from lookalike.specs.models import Horizon, Label, Neighbors
from lookalike.specs.times import AsOfTime
from lookalike.specs.validation import DictOf, ListOf


class PredictRequest(Strict):
    """The states to forecast, or to find neighbours for."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{}, {"queries": [{"vol": 0.2, "ret": -0.01}], "as_of": "2008-10-01"}]
        }
    )

    queries: ListOf[DictOf[Any] | ListOf[Any]] | None = Field(
        None,
        description="Objects by feature name, or arrays in feature order. Objects that hold the "
        "dataset's time column are raw rows, answered as of their times. Without queries: each "
        "entity's latest state at or before `as_of`.",
    )
    as_of: Literal["live"] | AsOfTime | ListOf[AsOfTime] | None = Field(
        None,
        description="Use only what was known then: one time, or one per query. `live` uses "
        "everything, and ignores the queries' own times.",
    )
    entities: ListOf[str] | None = Field(
        None, min_length=1, description="Without queries, answer for these only."
    )
    columns: ListOf[str] | None = Field(
        None,
        min_length=1,
        max_length=100,
        description="For `neighbors`: stored, derived or joined columns to list with each.",
    )
    k: Neighbors | None = Field(None, description="Instead of the model's k.")
    version: int | None = Field(None, ge=1, description="Instead of the newest version.")


class _Result(BaseModel):
    time: datetime | None = Field(None, description="A stored state's time.")
    entity: str | None = Field(None, description="A stored state's entity.")
    target: str | None = Field(None, description="Which outcome, if the model has several.")
    horizon: Horizon | None = Field(None, description="Likewise.")
    cutoff: datetime | None = Field(None, description="The fold's cutoff; null for the live fold.")
    ignored_features: ListOf[str] | None = Field(None, description="Constant in the query's fold.")
    reason: str | None = Field(None, description="Why there is no answer.")
    note: str | None = Field(None, description="Why a stored state is earlier than was asked.")


class Forecast(_Result):
    """One query's forecast."""

    prediction: Label | None = Field(description="Null if there is a `reason`.")
    std: float | None = Field(
        None, description="Of the forecast's error; under `plain`, of the neighbours' targets."
    )
    quantiles: dict[str, float] | None = Field(
        None, description="By level: the forecast range; under `plain`, the analogues' spread."
    )
    expected_shortfall: dict[str, float] | None = Field(
        None, description="By level under 0.5: the mean outcome at or below that quantile."
    )
    volatility: float | None = Field(None, description="The deviation of one bar's return.")
    probabilities: dict[str, float] | None = Field(
        None, description="By class; under `plain`, its share of the votes."
    )
    analogues: float | None = Field(None, description="What the neighbours alone said.")
    baseline: float | None = Field(None, description="The forecast without any neighbours.")
    analogue_probabilities: dict[str, float] | None = Field(None, description="The vote shares.")
    baseline_probabilities: dict[str, float] | None = Field(None, description="The base rates.")
    trust: float | None = Field(
        None, description="The share of the way from the baseline to the analogues, from 0 to 1."
    )
    caution: str | None = Field(None, description="Says so when there is little history.")
    tie: bool | None = Field(None, description="Whether classes tied, so that the nearest won.")
    k_used: int | None = Field(None, description="How many neighbours made the forecast.")
    effective_k: float | None = Field(
        None, description="Independent observations, given the weights and overlapping labels."
    )
    novelty: float | None = Field(
        None, description="The k-th neighbour's distance over the fold's usual; 1 is ordinary."
    )


class Neighbor(BaseModel):
    """A stored row near the query."""

    row: int = Field(description="Its 0-based arrival number in the dataset.")
    time: datetime | None
    entity: str | None
    distance: float
    weight: float = Field(description="Its share of the forecast.")
    target: Label
    columns: dict[str, Any] | None = Field(None, description="Those that were asked for.")
    published: dict[str, datetime | None] | None = Field(
        None, description="When each of its joined features was published; absent without joins."
    )


class Neighborhood(_Result):
    """One query's neighbours, nearest first."""

    neighbors: list[Neighbor] = Field(description="Empty if there is a `reason`.")


class _Reply(BaseModel):
    model: str
    version: int
    device: str = Field(description="Where the search ran.")


class PredictReply(_Reply):
    """A forecast per query, in order."""

    results: list[Forecast]


class NeighborsReply(_Reply):
    """A neighbourhood per query, in order."""

    results: list[Neighborhood]

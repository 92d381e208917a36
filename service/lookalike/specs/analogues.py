"""One stored state beside its neighbours, with what a chart of them needs."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.models import MAX_NEIGHBORS, Label
from lookalike.specs.predictions import Forecast, Neighbor
from lookalike.specs.times import AsOfTime

Edge = Literal["first", "last"]

MAX_ANALOGUES = 2000  # listed; the forecast uses all k


class AnaloguesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    as_of: AsOfTime | None = Field(
        default=None, description="Take the latest state at or before this time."
    )
    entity: str | None = Field(
        default=None, description="By default the first that is live at that time."
    )
    k: int | None = Field(
        default=None, ge=1, le=MAX_NEIGHBORS, description="Instead of the model's k."
    )
    version: int | None = Field(default=None, ge=1, description="Instead of the newest version.")
    outcome: int = Field(default=0, ge=0, description="Its place among the model's `outcomes`.")
    episodes: int | None = Field(
        default=None,
        ge=1,
        le=MAX_ANALOGUES,
        description="List only the nearest neighbour of each episode, up to this many.",
    )
    clamp: bool = Field(
        default=False,
        description="If `as_of` is before the entity's first forecast, take that later one.",
    )


class State(BaseModel):
    """A stored row as the model sees it."""

    features: list[float | None] = Field(description="In feature order; ranks under `rank`.")
    percentiles: list[float | None] = Field(
        description="Each feature's place, from 0 to 1, among the rows that the query may use."
    )
    published: dict[str, datetime | None] | None = Field(
        default=None, description="When each of its joined features was published."
    )
    level: float | None = Field(
        description="Its price, adjusted to the query's for any jumps taken out; without `states`, "
        "its numeric target."
    )
    path: list[float | None] = Field(
        description="The price's change from this row at each of `offsets`; null where it was "
        "not known at the query's time."
    )


class Analogue(State, Neighbor):
    """A neighbour and its state."""


class Levels(BaseModel):
    """Evenly spaced rows of one entity."""

    times: list[datetime]
    levels: list[float | None]


class Fan(BaseModel):
    """The neighbours' weighted paths, at each of `offsets`."""

    low: list[float | None] = Field(description="The 10% quantile.")
    mean: list[float | None]
    high: list[float | None] = Field(description="The 90% quantile.")


class BarWords(BaseModel):
    """What the entity's bars are, judged from those up to the query's."""

    ahead: str | None = Field(description="The horizon, such as `next 21 trading days`.")
    name: str = Field(description="Such as `trading day` or `30-minute bar`.")
    unit: str = Field(description="What a volatility is per, such as `day`.")
    per_year: int | None


class Hindsight(BaseModel):
    """What came after the query's time. No other field depends on it."""

    target: Label | None = Field(description="The query's own outcome.")
    path: list[float | None]
    history: Levels = Field(description="The entity's rows whose level was not yet known.")
    next_time: datetime | None
    edge: Edge | None = Field(
        description="Set if `as_of` lay before the entity's first forecast, or after its last row."
    )


class Analogues(BaseModel):
    """A stored state's forecast and neighbours, as of its own time."""

    version: int
    forecast: Forecast
    benchmark: float | None = Field(description="The mean target of the rows that it may use.")
    base_rates: dict[str, float] | None = Field(description="For classes, their shares of those.")
    features: list[str]
    offsets: list[int] = Field(description="Bars from a row; empty without `states`.")
    query: State
    neighbors: list[Analogue] = Field(description=f"The nearest {MAX_ANALOGUES:,} at most.")
    fan: Fan
    bars: BarWords
    history: Levels
    previous_time: datetime | None
    entities: list[str] = Field(description="Those with a state by `as_of`, live or not.")
    hindsight: Hindsight

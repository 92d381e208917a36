"""One stored state beside its neighbours, with what a chart of them needs."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.models import Forecast, Label, Neighbor
from lookalike.specs.times import Moment

MAX_ANALOGUES = 2000


class AnaloguesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    as_of: Moment | None = Field(
        default=None, description="Take the latest state at or before this time."
    )
    entity: str | None = Field(
        default=None, description="By default the first one that has a state at that time."
    )
    k: int | None = Field(
        default=None, ge=1, le=MAX_ANALOGUES, description="Instead of the model's k."
    )
    version: int | None = Field(default=None, ge=1, description="Instead of the newest version.")


class State(BaseModel):
    """A stored row as the model sees it."""

    features: list[float | None] = Field(description="In feature order; ranks under `rank`.")
    percentiles: list[float | None] = Field(
        description="Each feature's place, from 0 to 1, among the rows that the query may use."
    )
    level: float | None = Field(description="Its price or, without `states`, its numeric target.")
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


class Hindsight(BaseModel):
    """What came after the query's time. No other field depends on it."""

    target: Label | None = Field(description="The query's own outcome.")
    path: list[float | None]
    history: Levels = Field(description="The entity's rows whose level was not yet known.")
    next_time: datetime | None


class Analogues(BaseModel):
    """A stored state's forecast and neighbours, as of its own time."""

    version: int
    forecast: Forecast
    benchmark: float | None = Field(description="The mean target of the rows that it may use.")
    features: list[str]
    offsets: list[int] = Field(description="Bars from a row; empty without `states`.")
    query: State
    neighbors: list[Analogue]
    history: Levels
    previous_time: datetime | None
    entities: list[str] = Field(description="Those with a state at the query's time.")
    hindsight: Hindsight

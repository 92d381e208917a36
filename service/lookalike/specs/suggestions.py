"""The price columns and lookbacks that suit a dataset."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.models import States
from lookalike.specs.times import Moment


class SuggestionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    price: str | None = Field(default=None, description="Instead of the column with a usual name.")
    volume: str | None = Field(default=None, description="Likewise; `none` uses no volume.")
    as_of: Moment | None = Field(default=None, description="Judge from the bars up to this time.")


class Suggestion(BaseModel):
    """Fields of a model spec, which `dataset` and `horizon` complete."""

    states: States
    features: list[str] = Field(description="The default ones that this much history supports.")
    missing: Literal["drop"] = Field(
        default="drop", description="The first bars have no lookback to fill."
    )

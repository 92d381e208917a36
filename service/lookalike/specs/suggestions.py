"""The price columns and lookbacks that suit a dataset."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.models import States
from lookalike.specs.times import Moment


class SuggestionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    price: str | None = Field(default=None, description="Instead of the column with a usual name.")
    returns: str | None = Field(default=None, description="A column of returns, for a price.")
    volume: str | None = Field(default=None, description="Likewise; `none` uses no volume.")
    as_of: Moment | None = Field(default=None, description="Judge from the bars up to this time.")
    details: bool = Field(default=False, description="Add `details`, which is no field of a spec.")


class SuggestionDetails(BaseModel):
    horizon: int = Field(description="A usual one for these bars, and this much history.")
    bars: str = Field(description="What its bars are called, such as `trading days`.")
    adjusted: bool = Field(description="Whether the price's name says that it is adjusted.")


class Suggestion(BaseModel):
    """Fields of a model spec, which `dataset` and `horizon` complete."""

    states: States
    features: list[str] = Field(description="The default ones that this much history supports.")
    missing: Literal["drop"] = Field(
        default="drop", description="The first bars have no lookback to fill."
    )
    details: SuggestionDetails | None = Field(
        default=None, exclude_if=lambda details: details is None, description="If asked for."
    )

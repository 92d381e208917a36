"""Other datasets whose values a row takes as they were known at its time."""

from typing import Annotated

from pydantic import Field

from lookalike.specs.distance import Strict
from lookalike.specs.times import Span
from lookalike.specs.validation import ListOf

MAX_JOINS = 32


class Join(Strict):
    """An as-of join: by entity if the dataset has entities, and for every entity if not."""

    dataset: str = Field(description="The dataset to take values from.")
    columns: ListOf[str] | None = Field(
        None, min_length=1, description="The columns to take; all by default."
    )
    prefix: str = Field("", description="Put before the columns' names, to settle a clash.")
    delay: Span | None = Field(None, description="How long after its time a row was published.")
    max_age: Span | None = Field(
        None,
        description="A value is missing this long after it was published; by default, once the "
        "next row is overdue.",
    )


Joins = Annotated[
    ListOf[Join],
    Field(max_length=MAX_JOINS, description="Datasets whose columns serve as features, as known."),
]

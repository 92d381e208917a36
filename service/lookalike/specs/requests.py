"""The query parameters of routes, which are also the keywords of the SDK and the library."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lookalike.specs.datasets import ReadOptions
from lookalike.specs.times import AsOfTime, Moment


class UploadOptions(ReadOptions):
    replace: bool = Field(default=False, description="Replace a dataset that has this name.")
    find_keys: bool = Field(
        default=False, description="Find `time` and `entity`, if not given, by their usual names."
    )


class AppendOptions(ReadOptions):
    overwrite: bool = Field(default=False, description="Let the rows change stored values.")
    add_columns: bool = Field(
        default=False, description="Let the rows bring columns that the dataset lacks."
    )


class _Staged(BaseModel):
    upload: str | None = Field(
        default=None, description="Instead of a body, the id of one that was sent in pieces."
    )


class UploadParameters(UploadOptions, _Staged):
    pass


class AppendParameters(AppendOptions, _Staged):
    pass


class Piece(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    offset: int = Field(ge=0, description="How many of the upload's bytes come before these.")
    size: int = Field(ge=1, description="How many bytes the whole upload has.")


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    offset: int = Field(default=0, ge=0, le=2**31, description="How many rows to skip.")
    limit: int | None = Field(default=None, ge=0, le=2**31, description="By default, all rows.")

    @property
    def rows(self) -> slice:
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


class RowsPage(Page):
    at: Moment | None = Field(default=None, description="Only the rows of exactly this time.")


class QueryOptions(BaseModel):
    """What an Arrow or Parquet body of queries has no place for."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    as_of: Literal["live"] | AsOfTime | None = Field(
        default=None, description="One time for all the queries, or `live` to ignore their own."
    )
    k: int | None = Field(default=None, description="Instead of the model's k.")
    version: int | None = Field(default=None, description="Instead of the newest version.")
    columns: str | None = Field(default=None, description="For `neighbors`; comma-separated.")
    by_position: bool = Field(
        default=False, description="Take the columns in feature order, whatever their names."
    )

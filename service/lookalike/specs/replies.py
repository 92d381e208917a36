"""What the server says about itself and about what it stores."""

from datetime import datetime
from http import HTTPStatus
from typing import Literal, Self

from pydantic import BaseModel, Field

from lookalike.errors import LookalikeError
from lookalike.specs.datasets import ColumnInfo, Corrected
from lookalike.specs.models import FitSummary, ModelSpec

ARROW = "application/vnd.apache.arrow.stream"
PROBLEM = "application/problem+json"
VERSION_HEADER = "Lookalike-Version"
DEVICE_HEADER = "Lookalike-Device"


class Problem(BaseModel):
    """An error, as RFC 9457 defines it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")
    code: str | None = Field(default=None, description="The class in `lookalike.errors`.")

    @classmethod
    def of(cls, error: LookalikeError) -> Self:
        kind = next(k for k in type(error).__mro__ if k.__module__ == LookalikeError.__module__)
        return cls.saying(error.status, str(error), kind.__name__)

    @classmethod
    def saying(cls, status: int, detail: str, code: str | None = None) -> Self:
        detail = detail.encode(errors="replace").decode()  # it may quote half a surrogate pair
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail, code=code)

    def exception(self) -> LookalikeError:
        kinds = {kind.__name__: kind for kind in LookalikeError.__subclasses__()}
        return kinds.get(self.code or "", LookalikeError)(self.detail)


class Health(BaseModel):
    """The server is up, and searches like this."""

    status: Literal["ok", "degraded"] = "ok"
    problems: tuple[str, ...] = Field(default=(), description="Why it is degraded, and the remedy.")
    version: str
    engine: str
    device: str
    reason: str | None = Field(description="Why the GPU is not in use, and what to install.")


class DatasetInfo(BaseModel):
    """A dataset at its newest revision."""

    name: str
    revision: int = Field(description="Counts the writes that changed something, from 1.")
    rows: int
    time: str | None
    entity: str | None
    period: str | None = Field(default=None, description="The column of what each row describes.")
    columns: tuple[ColumnInfo, ...]
    notes: tuple[str, ...] = Field(description="What the upload held besides the table.")
    updated_at: datetime


class Merged(BaseModel):
    """What became of the rows of an append."""

    added: int
    changed: int
    unchanged: int


class Appended(Merged, DatasetInfo):
    """A dataset after an append, and what became of the rows that were sent."""


class CorrectedDataset(Corrected, DatasetInfo):
    """A dataset after a correction, and what that changed."""


class ModelInfo(FitSummary):
    """One immutable version of a model."""

    name: str
    version: int
    dataset: str
    revision: int = Field(description="The revision of the dataset that it was fitted on.")
    joined: dict[str, int] = Field(default={}, description="The revision of each joined dataset.")
    cutoff: datetime | None = Field(description="It knows nothing later than this.")
    spec: ModelSpec
    created_at: datetime

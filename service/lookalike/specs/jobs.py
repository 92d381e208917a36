"""Backtests and peer studies that a server runs in the background."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from lookalike.errors import ConflictError
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.peers import PeerStudyRequest, PeerStudyResult
from lookalike.specs.replies import Problem

Kind = Literal["backtest", "peer_study"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Result = BacktestResult | PeerStudyResult


class JobInfo(BaseModel):
    """What a job works on, and how far it has come."""

    id: str
    kind: Kind
    state: State = "queued"
    progress: float = Field(default=0.0, description="The share of the work done, from 0 to 1.")
    dataset: str
    revision: int
    joined: dict[str, int] = Field(default={}, description="The revision of each joined dataset.")
    times: ColumnInfo | None = Field(default=None, description="The dataset's time column.")
    model: str | None = None
    version: int | None = None
    request: BacktestRequest | PeerStudyRequest | None = Field(
        default=None, description="What it was started with; null if release 0.1.0 kept no record."
    )
    error: Problem | None = Field(default=None, description="Why it failed.")
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")

    def unfinished(self) -> ConflictError:
        """The error for one who asks for results that the job does not have."""
        remedy = "start it again" if self.ended else "wait until it is done"
        why = f". {self.error.detail}" if self.error else f"; {remedy}."
        return ConflictError(f"Job {self.id} has no results, since its state is {self.state}{why}")


class Job(JobInfo):
    """A job, with its scores once it is done."""

    result: Result | None = None

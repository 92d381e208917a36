"""Backtests and peer studies, and the jobs that run them."""

from collections.abc import Callable
from typing import Any

import polars as pl

from lookalike import frames
from lookalike.client.calls import Call, Operations, Steps, json_call, operation, path_of, send
from lookalike.report.results import Results
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.specs.jobs import Job, JobInfo
from lookalike.specs.peers import PeerStudyRequest, PeerStudyResult
from lookalike.specs.replies import ARROW
from lookalike.specs.validation import parse

Progress = Callable[[float], object]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5  # seconds between looks at a job


class JobOperations(Operations):
    @operation
    def backtest(
        self, /, name: str, *, progress: Progress | None = None, **fields: Any
    ) -> Steps[Results[BacktestResult]]:
        """Forecast each stored row as of its own time: `start`, `end`, `grid`, `version`."""
        job = yield from _start_backtest(name, **fields)
        return (yield from self._wait(job.id, progress))

    @operation
    def peer_study(
        self, /, name: str, *, progress: Progress | None = None, **fields: Any
    ) -> Steps[Results[PeerStudyResult]]:
        """Score a peer spec's estimates through time: `start`, `end`, `step`, `horizon`."""
        job = yield from _start_study(name, fields)
        return (yield from self._wait(job.id, progress))

    @operation
    def start_backtest(self, /, name: str, **fields: Any) -> Steps[Job]:
        """As `backtest`, without waiting."""
        return (yield from _start_backtest(name, **fields))

    @operation
    def start_peer_study(self, /, name: str, **fields: Any) -> Steps[Job]:
        """As `peer_study`, without waiting."""
        return (yield from _start_study(name, fields))

    @operation
    def wait(self, job_id: str, *, progress: Progress | None = None) -> Steps[Results[Any]]:
        """A job's results once it is done, or the exception that it failed with."""
        return (yield from self._wait(job_id, progress))

    @operation
    def job(self, job_id: str) -> Steps[Job]:
        """Its state and progress, and its scores once it is done."""
        return (yield from _job(Call("GET", path_of("jobs", job_id))))

    @operation
    def jobs(self) -> Steps[list[JobInfo]]:
        """Oldest first."""
        reply = yield from send(Call("GET", "/v1/jobs"))
        return [JobInfo.model_validate(info) for info in reply.json()]

    @operation
    def cancel_job(self, job_id: str) -> Steps[None]:
        """Stop a job. One that has ended is left as it is."""
        yield from send(_cancel(job_id))

    @operation
    def delete_job(self, job_id: str) -> Steps[None]:
        """Stop a job if need be, and remove it with its rows."""
        yield from send(_cancel(job_id))
        yield from send(Call("DELETE", path_of("jobs", job_id)))

    def _wait(self, job_id: str, progress: Progress | None) -> Steps[Results[Any]]:
        pause = _FIRST_PAUSE
        while True:
            job = yield from _job(Call("GET", path_of("jobs", job_id)))
            if progress:
                progress(job.progress)
            if job.ended:
                break
            yield pause
            pause = min(1.2 * pause, _LONGEST_PAUSE)
        if job.result is None:
            raise job.error.exception() if job.error else job.unfinished()
        path = path_of("jobs", job_id, "rows")
        reply = yield from send(Call("GET", path, headers={"Accept": ARROW}))
        return Results(job.result, pl.read_ipc_stream(reply.content), self.output)


def _start_backtest(name: str, /, version: int | None = None, **fields: Any) -> Steps[Job]:
    asked = parse(BacktestRequest, frames.plain(fields))
    params = {} if version is None else {"version": version}
    return _job(json_call("POST", path_of("models", name, "backtests"), asked, params=params))


def _start_study(name: str, fields: dict[str, Any]) -> Steps[Job]:
    asked = parse(PeerStudyRequest, frames.plain(fields))
    return _job(json_call("POST", path_of("datasets", name, "peer-studies"), asked))


def _job(call: Call) -> Steps[Job]:
    reply = yield from send(call)
    return Job.model_validate_json(reply.content)


def _cancel(job_id: str) -> Call:
    return Call("DELETE", path_of("jobs", job_id), {"keep": True}, repeatable=True)

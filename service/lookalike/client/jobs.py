"""Backtests and peer studies, and the jobs that run them."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from lookalike import frames
from lookalike.client.calls import Call, Options, Steps, json_call, path_of, send
from lookalike.report.progress import shown
from lookalike.report.results import Results
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.specs.jobs import Job, JobInfo
from lookalike.specs.keywords import (
    BacktestKeywords,
    Progress,
    StudyKeywords,
)
from lookalike.specs.peers import PeerStudyRequest, PeerStudyResult
from lookalike.specs.replies import ARROW
from lookalike.specs.validation import parse

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5  # seconds between looks at a job


def backtest(
    client: Options,
    /,
    name: str,
    *,
    progress: Progress | bool | None = None,
    version: int | None = None,
    **fields: Unpack[BacktestKeywords],
) -> Steps[Results[BacktestResult]]:
    """Forecast each stored row as of its own time: `start`, `end`, `grid`, `version`."""
    started = yield from _start_backtest(name, version, fields)
    return (yield from wait(client, started.id, progress=progress))


def peer_study(
    client: Options,
    /,
    name: str,
    *,
    progress: Progress | bool | None = None,
    **fields: Unpack[StudyKeywords],
) -> Steps[Results[PeerStudyResult]]:
    """Score a peer spec's estimates through time: `start`, `end`, `step`, `horizon`."""
    started = yield from _start_study(name, fields)
    return (yield from wait(client, started.id, progress=progress))


def start_backtest(
    client: Options, /, name: str, *, version: int | None = None, **fields: Unpack[BacktestKeywords]
) -> Steps[Job]:
    """As `backtest`, without waiting."""
    return (yield from _start_backtest(name, version, fields))


def start_peer_study(client: Options, /, name: str, **fields: Unpack[StudyKeywords]) -> Steps[Job]:
    """As `peer_study`, without waiting."""
    return (yield from _start_study(name, fields))


def wait(
    client: Options, job_id: str, *, progress: Progress | bool | None = None
) -> Steps[Results[Any]]:
    """A job's results once it is done, or the exception that it failed with."""
    pause = _FIRST_PAUSE
    with shown("Running", progress) as advance:
        while True:
            found = yield from job(client, job_id)
            advance(found.progress)
            if found.ended:
                break
            yield pause
            pause = min(1.2 * pause, _LONGEST_PAUSE)
    if found.result is None:
        raise found.error.exception() if found.error else found.unfinished()
    path = path_of("jobs", job_id, "rows")
    reply = yield from send(Call("GET", path, headers={"Accept": ARROW}))
    return Results(
        found.result,
        pl.read_ipc_stream(reply.content),
        client.output,
        found.times,
        found.dataset,
    )


def job(client: Options, job_id: str) -> Steps[Job]:
    """Its state and progress, and its scores once it is done."""
    return (yield from _job(Call("GET", path_of("jobs", job_id))))


def jobs(client: Options) -> Steps[list[JobInfo]]:
    """Oldest first."""
    reply = yield from send(Call("GET", "/v1/jobs"))
    return [JobInfo.model_validate(info) for info in reply.json()]


def cancel_job(client: Options, job_id: str) -> Steps[None]:
    """Stop a job. One that has ended is left as it is."""
    yield from send(_cancel(job_id))


def delete_job(client: Options, job_id: str) -> Steps[None]:
    """Stop a job if need be, and remove it with its rows."""
    yield from send(_cancel(job_id))
    yield from send(Call("DELETE", path_of("jobs", job_id)))


def _start_backtest(name: str, version: int | None, fields: Mapping[str, Any]) -> Steps[Job]:
    asked = parse(BacktestRequest, frames.plain(fields))
    params = {} if version is None else {"version": version}
    return _job(json_call("POST", path_of("models", name, "backtests"), asked, params=params))


def _start_study(name: str, fields: Mapping[str, Any]) -> Steps[Job]:
    asked = parse(PeerStudyRequest, frames.plain(fields))
    return _job(json_call("POST", path_of("datasets", name, "peer-studies"), asked))


def _job(call: Call) -> Steps[Job]:
    reply = yield from send(call)
    return Job.model_validate_json(reply.content)


def _cancel(job_id: str) -> Call:
    return Call("DELETE", path_of("jobs", job_id), {"keep": True}, repeatable=True)

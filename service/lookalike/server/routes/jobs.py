"""Backtests and peer studies, and the jobs that run them."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from lookalike import backtest as backtests
from lookalike import peers
from lookalike.report.results import Results
from lookalike.runtime import memory
from lookalike.runtime.runner import Runner
from lookalike.server import bodies, limits, openapi, streaming
from lookalike.server.routing import new_router
from lookalike.server.service import Service, service_of
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.jobs import Job, JobInfo, Result
from lookalike.specs.peers import PeerStudyRequest
from lookalike.specs.requests import Page

router = new_router("/v1", "jobs")

# The page's own policy says what it may run; this takes away the server's origin too.
_REPORT_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads"}


@router.post(
    "/models/{name}/backtests",
    status_code=202,
    openapi_extra=openapi.json_body(BacktestRequest, required=False),
)
async def backtest(request: Request, name: str, version: int | None = None) -> Job:
    """Forecast every stored row as of its own time, and score the forecasts."""
    asked = await bodies.read_spec(request, BacktestRequest)
    return await run_in_threadpool(_start_backtest, service_of(request), name, version, asked)


@router.post(
    "/datasets/{name}/peer-studies",
    status_code=202,
    openapi_extra=openapi.json_body(PeerStudyRequest),
)
async def peer_study(request: Request, name: str) -> Job:
    """Step through time, and score peer estimates against the returns that followed."""
    asked = await bodies.read_spec(request, PeerStudyRequest)
    return await run_in_threadpool(_start_study, service_of(request), name, asked)


@router.get("/jobs")
def list_jobs(request: Request) -> list[JobInfo]:
    """Oldest first, without their results."""
    return service_of(request).jobs.all()


@router.get("/jobs/{id}")
def get_job(request: Request, id: str) -> Job:
    return service_of(request).jobs.get(id)


@router.delete("/jobs/{id}", status_code=204)
def delete_job(
    request: Request,
    id: str,
    keep: Annotated[bool, Query(description="Only cancel: keep a job that has ended.")] = False,
) -> None:
    """Cancel a job that is queued or running; remove one that has ended, with its rows."""
    jobs = service_of(request).jobs
    jobs.get(id)
    if not jobs.cancel(id) and not keep:
        jobs.delete(id)


@router.get(
    "/jobs/{id}/rows", response_class=Response, responses={200: {"content": openapi.TABLES}}
)
async def job_rows(request: Request, id: str, page: Annotated[Page, Query()]) -> Response:
    """Every forecast or estimate beside its outcome, in the format that `Accept` names."""
    service, media_type = service_of(request), bodies.accepted(request)
    rows = await service.in_bulk(lambda: _results(service, id).frame[page.rows])
    return await streaming.table_reply(service, rows, media_type)


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def job_report(request: Request, id: str) -> Response:
    """One page that opens offline."""
    service = service_of(request)
    page = await service.in_bulk(lambda: _results(service, id).report())
    return HTMLResponse(page, headers=_REPORT_HEADERS)


def _start_backtest(service: Service, name: str, number: int | None, asked: BacktestRequest) -> Job:
    models = service.store.models
    limits.check_grid(asked, service.settings)
    with models.kept(name, number) as version:
        with models.borrowed(version) as fitted:
            backtests.check(fitted, asked)
            needed = limits.backtest_bytes(fitted, asked)
            memory.check("the backtest", needed)

        def run(runner: Runner) -> Results[Any]:
            with models.borrowed(version) as fitted:
                memory.reserve("the backtest", needed)
                return backtests.run(fitted, asked, runner)

        about = version.info.model_dump(include={"version", "dataset", "revision", "joined"})
        about |= {"model": name, "times": fitted.table.time_info, "request": asked}
        return service.jobs.submit("backtest", version.inputs, run, **about)


def _start_study(service: Service, name: str, asked: PeerStudyRequest) -> Job:
    datasets = service.store.datasets
    with datasets.inputs(name, asked.joins) as (inputs, about):
        table, joined = datasets.load(inputs)
        needed = limits.peers_bytes(table, asked, whole=True)
        memory.check("the study", needed)
        with memory.reserved("the panel", limits.peers_bytes(table, asked, whole=False)):
            peers.check(table, asked, joined)

        def run(runner: Runner) -> Results[Any]:
            table, joined = datasets.load(inputs)
            memory.reserve("the study", needed)
            return peers.study(table, asked, service.backend, runner, joined)

        about |= {"times": table.time_info, "request": asked}
        return service.jobs.submit("peer_study", inputs, run, **about)


def _results(service: Service, job_id: str) -> Results[Result]:
    job = service.jobs.get(job_id)
    if job.result is None:
        raise job.unfinished()
    return Results(job.result, service.store.jobs.rows(job_id))

"""Datasets and their rows."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from lookalike import tables
from lookalike.server import bodies, openapi
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.replies import Appended, DatasetInfo
from lookalike.specs.requests import AppendParameters, Page, UploadParameters

router = new_router("/v1/datasets", "datasets")


@router.get("")
def list_datasets(request: Request) -> list[DatasetInfo]:
    return service_of(request).store.datasets.all()


@router.put("/{name}", openapi_extra=openapi.TABLE_BODY)
async def upload(
    request: Request, name: str, options: Annotated[UploadParameters, Query()]
) -> DatasetInfo:
    """Create a dataset from a file. The reply says how each column was read."""
    body = await bodies.read_upload(request, options.upload)
    table = await run_in_threadpool(_read, request, body, options)
    datasets = service_of(request).store.datasets
    return await run_in_threadpool(datasets.create, name, table, options.replace)


@router.get("/{name}")
def get_dataset(request: Request, name: str) -> DatasetInfo:
    return service_of(request).store.datasets.info(name)


@router.delete("/{name}", status_code=204)
def delete_dataset(request: Request, name: str) -> None:
    """Model versions that were fitted on it keep their data."""
    service_of(request).store.datasets.delete(name)


@router.post("/{name}/rows", openapi_extra=openapi.TABLE_BODY)
async def append(
    request: Request, name: str, options: Annotated[AppendParameters, Query()]
) -> Appended:
    """Add rows or fill empty cells, all or nothing. A timed row sent again changes nothing."""
    body = await bodies.read_upload(request, options.upload)
    return await run_in_threadpool(
        service_of(request).store.datasets.append,
        name,
        lambda stored: _read(request, body, options, stored),
        options.overwrite,
    )


@router.get("/{name}/rows", response_class=Response, responses={200: {"content": openapi.TABLES}})
def rows(request: Request, name: str, page: Annotated[Page, Query()]) -> Response:
    """The rows in arrival order, in the format that `Accept` names."""
    media_type = bodies.accepted(request)
    frame = service_of(request).store.datasets.newest(name).frame
    return bodies.table_reply(frame[page.rows], media_type)


def _read(
    request: Request, body: bytes, options: ReadOptions, like: tables.Table | None = None
) -> tables.Table:
    limits = service_of(request).settings.read_limits
    return tables.read(body, options, request.headers.get("content-type"), limits, like)

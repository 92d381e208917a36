"""Datasets and their rows."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from lookalike import tables
from lookalike.errors import InvalidInputError
from lookalike.features.suggestions import suggest
from lookalike.server import bodies, openapi
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.replies import Appended, DatasetInfo
from lookalike.specs.requests import AppendParameters, RowsPage, UploadParameters
from lookalike.specs.suggestions import Suggestion, SuggestionRequest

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
    read = _find_keys if options.find_keys else _read
    table = await run_in_threadpool(read, request, body, options)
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
def rows(request: Request, name: str, page: Annotated[RowsPage, Query()]) -> Response:
    """The rows in arrival order, in the format that `Accept` names."""
    media_type = bodies.accepted(request)
    table = service_of(request).store.datasets.newest(name)
    frame = table.frame
    if page.at is not None:
        if table.time is None:
            raise InvalidInputError("`at` needs a dataset with a time column; remove it.")
        frame = frame.filter(frame[table.time] == page.at)
    return bodies.table_reply(frame[page.rows], media_type)


@router.get("/{name}/suggestion")
def suggestion(
    request: Request, name: str, asked: Annotated[SuggestionRequest, Query()]
) -> Suggestion:
    """The price and volume columns, and the features that this much history supports."""
    return suggest(service_of(request).store.datasets.newest(name), asked)


def _find_keys(request: Request, body: bytes, options: ReadOptions) -> tables.Table:
    limits = service_of(request).settings.read_limits
    return tables.read_market_file(body, options, limits, request.headers.get("content-type"))[0]


def _read(
    request: Request, body: bytes, options: ReadOptions, like: tables.Table | None = None
) -> tables.Table:
    limits = service_of(request).settings.read_limits
    return tables.read(body, options, request.headers.get("content-type"), limits, like)

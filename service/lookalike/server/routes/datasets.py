"""Datasets and their rows."""

from typing import Annotated

import polars as pl
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from lookalike import tables
from lookalike.errors import InvalidInputError
from lookalike.features.suggestions import suggest
from lookalike.server import bodies, openapi, streaming
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.datasets import CellSelection, ReadOptions, RowSelection
from lookalike.specs.replies import Appended, CorrectedDataset, DatasetInfo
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
    table = await run_in_threadpool(_read, request, body, options, find_keys=options.find_keys)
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
        options.add_columns,
    )


@router.post("/{name}/rows/delete", openapi_extra=openapi.json_body(RowSelection))
async def delete_rows(request: Request, name: str) -> CorrectedDataset:
    """Make a revision without the selected rows. Model versions keep theirs."""
    rows = await bodies.read_spec(request, RowSelection)
    correct = service_of(request).store.datasets.correct
    return await run_in_threadpool(correct, name, lambda table: tables.delete_rows(table, rows))


@router.post("/{name}/cells/clear", openapi_extra=openapi.json_body(CellSelection))
async def clear_cells(request: Request, name: str) -> CorrectedDataset:
    """Make a revision in which the selected cells are empty. Model versions keep theirs."""
    cells = await bodies.read_spec(request, CellSelection)
    correct = service_of(request).store.datasets.correct
    return await run_in_threadpool(correct, name, lambda table: tables.clear_cells(table, cells))


@router.get("/{name}/rows", response_class=Response, responses={200: {"content": openapi.TABLES}})
async def rows(request: Request, name: str, page: Annotated[RowsPage, Query()]) -> Response:
    """The rows in arrival order, in the format that `Accept` names."""
    service, media_type = service_of(request), bodies.accepted(request)
    frame = await run_in_threadpool(lambda: _page(service.store.datasets.newest(name), page))
    return await streaming.table_reply(service, frame, media_type)


@router.get("/{name}/suggestion")
def suggestion(
    request: Request, name: str, asked: Annotated[SuggestionRequest, Query()]
) -> Suggestion:
    """The price and volume columns, and the features that this much history supports."""
    return suggest(service_of(request).store.datasets.newest(name), asked)


def _page(table: tables.Table, page: RowsPage) -> pl.DataFrame:
    if page.at is None:
        return table.frame[page.rows]
    if table.time is None:
        raise InvalidInputError("`at` needs a dataset with a time column; remove it.")
    return table.frame.filter(table.frame[table.time] == page.at)[page.rows]


def _read(
    request: Request,
    body: bytes,
    options: ReadOptions,
    like: tables.Table | None = None,
    find_keys: bool = False,
) -> tables.Table:
    limits, kind = service_of(request).settings.read_limits, request.headers.get("content-type")
    return tables.read(body, options, kind, limits, like, find_keys=find_keys)

"""Datasets and their rows."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import httpx
import polars as pl

from lookalike import frames
from lookalike.client.calls import Call, Options, Steps, json_call, path_of, send
from lookalike.specs.datasets import CellSelection, ReadOptions, RowSelection
from lookalike.specs.keywords import (
    AppendKeywords,
    SelectionKeywords,
    SuggestionKeywords,
    TimeLike,
    UploadKeywords,
)
from lookalike.specs.replies import ARROW, Appended, CorrectedDataset, DatasetInfo
from lookalike.specs.requests import AppendOptions, RowsPage, UploadOptions
from lookalike.specs.suggestions import Suggestion, SuggestionRequest
from lookalike.specs.validation import parse


def upload(
    client: Options, /, name: str, data: Any, **options: Unpack[UploadKeywords]
) -> Steps[DatasetInfo]:
    """Create a dataset from a table or a file, with `time`, `entity`, `replace` and so on."""
    chosen = parse(UploadOptions, frames.with_index_keys(data, dict(options)))
    reply = yield from _write(client, _with_rows("PUT", path_of("datasets", name), data, chosen))
    return DatasetInfo.model_validate_json(reply.content)


def append(
    client: Options, /, name: str, data: Any, **options: Unpack[AppendKeywords]
) -> Steps[Appended]:
    """Add rows, all or nothing. Only `overwrite=True` lets them change stored values."""
    chosen = parse(AppendOptions, options)
    path = path_of("datasets", name, "rows")
    reply = yield from _write(client, _with_rows("POST", path, data, chosen))
    return Appended.model_validate_json(reply.content)


def delete_rows(
    client: Options, /, name: str, **rows: Unpack[SelectionKeywords]
) -> Steps[CorrectedDataset]:
    """Delete the rows that meet every condition, as a new revision."""
    return _correct(
        path_of("datasets", name, "rows", "delete"), parse(RowSelection, frames.plain(rows))
    )


def clear_cells(
    client: Options, /, name: str, columns: str | Sequence[str], **rows: Unpack[SelectionKeywords]
) -> Steps[CorrectedDataset]:
    """Empty those columns in the rows that meet every condition, as a new revision."""
    selection = parse(CellSelection, frames.plain({**rows, "columns": columns}))
    return _correct(path_of("datasets", name, "cells", "clear"), selection)


def rows(
    client: Options,
    name: str,
    *,
    offset: int = 0,
    limit: int | None = None,
    at: TimeLike | None = None,
) -> Steps[frames.Frame]:
    """The dataset as it was read; a neighbour's `row` is a position in it."""
    asked = parse(RowsPage, {"offset": offset, "limit": limit, "at": at})
    page = asked.model_dump(mode="json", exclude_defaults=True)
    path = path_of("datasets", name, "rows")
    reply = yield from send(Call("GET", path, page, headers={"Accept": ARROW}))
    return frames.convert(pl.read_ipc_stream(reply.content), client.output)


def dataset(client: Options, name: str) -> Steps[DatasetInfo]:
    """Its size, its revision, and how each column was read."""
    reply = yield from send(Call("GET", path_of("datasets", name)))
    return DatasetInfo.model_validate_json(reply.content)


def suggestion(
    client: Options, /, name: str, **options: Unpack[SuggestionKeywords]
) -> Steps[Suggestion]:
    """The `states` and `features` that suit its prices."""
    params = parse(SuggestionRequest, options).model_dump(mode="json", exclude_defaults=True)
    reply = yield from send(Call("GET", path_of("datasets", name, "suggestion"), params))
    return Suggestion.model_validate_json(reply.content)


def datasets(client: Options) -> Steps[list[DatasetInfo]]:
    """Every dataset, by name."""
    reply = yield from send(Call("GET", "/v1/datasets"))
    return [DatasetInfo.model_validate(info) for info in reply.json()]


def delete_dataset(client: Options, name: str) -> Steps[None]:
    """Model versions that were fitted on it keep their data."""
    yield from send(Call("DELETE", path_of("datasets", name)))


def _correct(path: str, selection: RowSelection) -> Steps[CorrectedDataset]:
    reply = yield from send(json_call("POST", path, selection))
    return CorrectedDataset.model_validate_json(reply.content)


def _write(client: Options, call: Call) -> Steps[httpx.Response]:
    """A large body goes ahead in pieces, which are safe to repeat; one call then writes it."""
    content = call.content or b""
    if len(content) > client.piece_bytes:
        upload = uuid.uuid4().hex
        for offset in range(0, len(content), client.piece_bytes):
            place = {"offset": offset, "size": len(content)}
            piece = content[offset : offset + client.piece_bytes]
            yield from send(Call("PUT", path_of("uploads", upload), place, piece, repeatable=True))
        call = replace(call, params={**call.params, "upload": upload}, content=None)
    return (yield from send(call))


def _with_rows(method: str, path: str, data: Any, options: ReadOptions) -> Call:
    params = options.model_dump(mode="json", exclude_defaults=True)
    source = frames.source(data, options.names)
    if isinstance(source, bytes):
        return Call(method, path, params, source)
    params.pop("names", None)
    return Call(method, path, params, frames.arrow_bytes(source), {"Content-Type": ARROW})

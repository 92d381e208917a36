"""Files and frames to typed tables."""

import io
from typing import Any

import polars as pl

from lookalike.specs.datasets import ColumnInfo, ReadLimits, ReadOptions
from lookalike.tables.spans import shift
from lookalike.tables.table import DTYPES, TIME, Table, resolve

_LIMITS = ReadLimits()


def read(
    body: bytes,
    options: ReadOptions,
    content_type: str | None = None,
    limits: ReadLimits = _LIMITS,
    like: Table | None = None,
) -> Table:
    if body.startswith(b"PAR1"):
        frame = pl.read_parquet(body)
    elif body.startswith(b"\xff\xff\xff\xff"):
        frame = pl.read_ipc_stream(body)
    elif body.startswith(b"["):
        frame = pl.read_json(io.BytesIO(body), infer_schema_length=None)
    else:
        frame = pl.read_csv(body, infer_schema_length=None)
    return from_frame(frame, options, like)


def read_times(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        values = values.str.to_datetime(time_zone="UTC")
    return values.cast(TIME)


def from_frame(data: Any, options: ReadOptions, like: Table | None = None) -> Table:
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    time = like.time if like else options.time and resolve(options.time, frame.columns)
    entity = like.entity if like else options.entity and resolve(options.entity, frame.columns)
    typed = {}
    for column in frame:
        if column.name == time or column.dtype.is_temporal():
            column = read_times(column)
            if options.known_after and column.name == time:
                moved = shift(column.to_physical().to_numpy(), options.known_after)
                column = pl.Series(time, moved).cast(TIME)
        elif column.name == entity:
            column = column.cast(pl.String)
        elif column.dtype.is_numeric() or column.dtype == pl.Null:
            column = column.cast(pl.Float64).fill_nan(None)
        typed[column.name] = column
    frame = pl.DataFrame(typed)
    if like:
        frame = pl.concat([like.frame.clear(), frame], how="diagonal_relaxed")
    kinds = {dtype: kind for kind, dtype in DTYPES.items()}
    columns = [ColumnInfo(name=c.name, type=kinds[c.dtype], missing=c.null_count()) for c in frame]
    return Table(frame, time, entity, tuple(columns))

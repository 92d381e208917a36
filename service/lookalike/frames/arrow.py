"""Arrow tables to polars, which refuses or panics on some of Arrow's ordinary types."""

import re
from typing import Any

import polars as pl

# polars takes no offset with minutes, but takes a zone that keeps it.
_ZONES = {
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
}


def arrow_columns(table: Any) -> list[pl.Series]:
    """The table's columns under their names, without a copy of their numbers."""
    import pyarrow as pa

    return [
        pl.concat(map(_converted, column.chunks or [pa.array([], column.type)])).alias(name)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]


def _converted(chunk: Any) -> pl.Series:
    import pyarrow as pa

    if pa.types.is_dictionary(chunk.type):  # polars' strings can share the dictionary's bytes
        return _converted(chunk.dictionary).gather(pl.Series(chunk.indices))
    if pa.types.is_decimal(chunk.type):  # by way of text, to round only once
        return pl.Series(chunk.cast(pa.string())).cast(pl.Float64)
    if pa.types.is_timestamp(chunk.type) and (zone := chunk.type.tz):
        chunk = chunk.cast(pa.timestamp(chunk.type.unit, _named(zone)))
    return pl.Series(chunk)


def _named(zone: str) -> str:
    offset = re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?", zone)
    if offset is None:
        return "UTC" if zone == "Z" else zone
    hours = int(offset[1] + offset[2])
    if offset[3] in (None, "00") and -12 <= hours <= 14:
        return f"Etc/GMT{-hours:+}" if hours else "UTC"
    return _ZONES.get(f"{offset[1]}{offset[2]}:{offset[3]}", "UTC")

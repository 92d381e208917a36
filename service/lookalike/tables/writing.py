"""Frames to bytes, in the formats that replies use."""

import io

import polars as pl
import polars.selectors as cs

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs import replies
from lookalike.specs.times import ISO_TIME

JSON = "application/json"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW = replies.ARROW
MEDIA_TYPES = (JSON, CSV, PARQUET, ARROW)

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
# Apostrophes already there get one more, so that the reader can always take one off.
FORMULA = r"'*[\t\r]|'*\s*[=+\-@]"


def write(frame: pl.DataFrame, media_type: str) -> bytes:
    """The frame as a JSON list of objects, CSV, Parquet or an Arrow stream. Times are UTC."""
    out = io.BytesIO()
    if media_type == JSON:
        frame.with_columns(cs.datetime().dt.to_string(ISO_TIME)).write_json(out)
    elif media_type == CSV:
        _escaped(frame).write_csv(out, datetime_format=ISO_TIME)
    elif media_type == PARQUET:
        frame.write_parquet(out)
    elif media_type == ARROW:
        frame.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
    else:
        raise InvalidInputError(
            f"Rows cannot be written as {quoted(media_type)}; ask for {listed(MEDIA_TYPES)}."
        )
    return out.getvalue()


def _escaped(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested cells as JSON, and text and names that no spreadsheet will run."""
    columns = []
    for column, name in zip(
        frame, _as_text(pl.Series(frame.columns, dtype=pl.String)), strict=True
    ):
        if column.dtype.is_nested():
            encoded = column.alias("v").to_frame().to_struct().struct.json_encode()
            column = encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
        elif isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
            column = _as_text(column.cast(pl.String))
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _as_text(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({FORMULA})", "'${1}")

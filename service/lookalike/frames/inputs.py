"""Users' pandas, polars, Arrow and NumPy data to polars."""

import os
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import PydanticSerializationError, to_json

from lookalike.errors import InvalidInputError
from lookalike.frames.arrow import arrow_columns
from lookalike.frames.outputs import Output

_LIBRARIES: dict[str, Output] = {
    "polars": "polars",
    "pandas": "pandas",
    "pyarrow": "arrow",
    "numpy": "numpy",
}
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_UNNAMED_TIME = "__index_level_0__"  # the reader lets this column answer to `time`, `Date`, ...


def kind_of(data: object) -> Output | None:
    """Found by the class's module, so that no library is imported just to ask."""
    if isinstance(data, list | tuple | Mapping):
        return "records"
    packages = (base.__module__.partition(".")[0] for base in type(data).__mro__)
    return next((_LIBRARIES[name] for name in packages if name in _LIBRARIES), None)


def source(data: Any, names: str | None = None) -> pl.DataFrame | bytes:
    """A frame as polars; a file, named or given whole, or a list of records, as bytes to read."""
    if isinstance(data, bytes):
        return data
    if isinstance(data, str | os.PathLike):
        return read_path(Path(data))
    if isinstance(data, Mapping) and not holds_columns(data):
        return json_bytes([data])
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        return json_bytes(data)
    if names and not is_unnamed(data):
        raise InvalidInputError("These columns have names already; leave out `names`.")
    return to_polars(data, names)


def read_path(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise InvalidInputError(
            f"{str(path)[:200]!r} cannot be read ({error.strerror}); check the path."
        ) from None


def holds_columns(data: Mapping[str, Any]) -> bool:
    """Whether a mapping is of columns, not of one row's values."""
    return any(is_sequence(value) for value in data.values())


def is_sequence(value: object) -> bool:
    scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return hasattr(value, "__len__") and not scalar


def to_polars(data: Any, names: str | None = None) -> pl.DataFrame:
    """Columns that have no names take the comma-separated `names`, or else x0, x1 and so on."""
    kind = kind_of(data)
    if kind is None and not hasattr(data, "__arrow_c_stream__"):
        raise InvalidInputError(
            f"A {type(data).__name__} is not a table; give a pandas, polars, Arrow or NumPy "
            "table, a list of dicts, or a file's path."
        )
    try:
        frame = _converted(data, names)
    except (TypeError, ValueError, NotImplementedError, *_POLARS_ERRORS) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"The data is not a table ({cause}); give each column its own name, one type and the "
            "same length."
        ) from None
    if objects := [name for name, dtype in frame.schema.items() if dtype == pl.Object]:
        raise InvalidInputError(f"Column {objects[0]!r} holds Python objects; give it one type.")
    return frame


def _converted(data: Any, names: str | None) -> pl.DataFrame:
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if kind_of(data) == "pandas":
        return _from_pandas(data)
    if is_unnamed(data):
        return _from_rows(data, names)
    if kind_of(data) != "polars" and hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return pl.DataFrame(arrow_columns(pa.table(data)))
    if isinstance(data, Mapping):
        data = {name: _plain_column(column) for name, column in data.items()}
    return pl.DataFrame(data, strict=False)


def _plain_column(values: Any) -> Any:
    """Decimals as floats, and zoned times as text, which keeps each one's own offset."""
    if kind_of(values) == "pandas" and values.dtype != object:
        return _from_series(values)
    if kind_of(values) in ("polars", "arrow") or not is_sequence(values):
        return values
    first = next((value for value in values if not _is_missing(value)), None)
    if isinstance(first, Decimal):
        return [None if _is_missing(value) else float(value) for value in values]
    if isinstance(first, datetime) and first.tzinfo:
        return [None if _is_missing(value) else str(value) for value in values]
    return values


def _is_missing(value: object) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _from_series(column: Any) -> pl.Series:
    import pyarrow as pa

    if column.dtype == object:
        column = _plain_column(column)
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # words among numbers, as Excel leaves them
        cells = [None if _is_missing(value) else value for value in column]
        if not all(isinstance(cell, str | Real | date | None) for cell in cells):
            raise
        values = pa.array([cell if cell is None else str(cell) for cell in cells])
    return arrow_columns(pa.table([values], [""]))[0]


def is_unnamed(data: Any) -> bool:
    if kind_of(data) == "numpy":
        return data.dtype.names is None
    return isinstance(data, list | tuple)


def _from_rows(rows: Any, names: str | None) -> pl.DataFrame:
    if kind_of(rows) == "numpy" and rows.dtype.hasobject:
        rows = rows.tolist()
    frame = pl.DataFrame(rows, orient="row", infer_schema_length=None)
    numbered = [f"x{number}" for number in range(frame.width)]
    frame.columns = [name.strip() for name in names.split(",")] if names else numbered
    return frame


def _from_pandas(data: Any) -> pl.DataFrame:
    """An index that has a name or holds times becomes a column."""
    frame = data.to_frame() if data.ndim == 1 else data
    if data.ndim == 1 and data.index.inferred_type == "string":  # one row, such as bars.iloc[-1]
        frame = frame.T.infer_objects()
    while frame.columns.nlevels > 2 and frame.columns.get_level_values(-1).nunique() == 1:
        frame = frame.droplevel(-1, axis=1)
    # Two levels are named as pandas names them in Parquet, which the reader knows.
    names = [str(tuple(map(str, n)) if isinstance(n, tuple) else n) for n in frame.columns]
    frame = frame.set_axis(names, axis=1)
    for at, (name, level) in enumerate(_levels(frame).items()):
        if name not in frame.columns:
            frame.insert(at, name, level)
    for name, dtype in frame.dtypes.items():
        if dtype.name.startswith("period"):
            # A period's values are known when it ends; a month is read as its last day.
            ends = frame[name].dt.end_time
            frame[name] = ends.dt.normalize() if _spans_days(frame[name]) else ends
    return pl.DataFrame([_from_series(column).alias(name) for name, column in frame.items()])


def _spans_days(periods: Any) -> bool:
    return bool((periods.dt.end_time - periods.dt.start_time).max().total_seconds() > 86_399)


def _levels(frame: Any) -> dict[str, Any]:
    levels = (frame.index.get_level_values(at) for at in range(frame.index.nlevels))
    named = {}
    for level in levels:
        unnamed = _UNNAMED_TIME if _holds_times(level) else "entity" * (frame.index.nlevels > 1)
        if name := unnamed if level.name is None else str(level.name):
            named[name] = level
    return named


def _holds_times(level: Any) -> bool:
    return level.inferred_type in ("datetime64", "datetime", "date", "period")


def with_index_keys(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Unless `time` is given, a pandas index of times is it, and a level beside that the entity."""
    if kind_of(data) != "pandas" or "time" in options:
        return options
    levels = _levels(data)
    times = [name for name, level in levels.items() if _holds_times(level)]
    others = [name for name in levels if name not in times]
    if len(times) != 1:
        return options
    time = "time" if times[0] == _UNNAMED_TIME else times[0]
    return {"time": time, "entity": others[0] if len(others) == 1 else None, **options}


def plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords with NumPy's and pandas' arrays and scalars as Python's."""
    return {name: _plain_throughout(value) for name, value in fields.items()}


def _plain_throughout(value: Any) -> Any:
    if isinstance(value, Mapping):
        return plain(value)
    if isinstance(value, list | tuple):
        return [_plain_throughout(item) for item in value]
    return _plain(value) if hasattr(value, "tolist") else value


def json_bytes(value: object) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null", fallback=_plain)
    except (PydanticSerializationError, TypeError) as error:
        raise InvalidInputError(
            f"A value cannot be sent ({error}); use numbers, text, times or None."
        ) from None


def _plain(value: Any) -> Any:
    if kind_of(value) == "numpy" and value.dtype.kind == "M":
        value = value.astype("datetime64[us]")  # nanoseconds would become bare integers
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ == "NAType":
        return None
    raise TypeError(f"it is a {type(value).__name__}")

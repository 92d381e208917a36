"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def flag(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


File = Annotated[Path, typer.Argument(help="CSV, Parquet, Arrow, xlsx or JSON.", metavar="FILE")]
AsJson = Annotated[bool, flag("Print JSON instead.", "--json")]
DataDir = Annotated[Path | None, flag("Where the data is kept; ./lookalike-data by default.")]
Engine = Annotated[str | None, flag("auto (the default), simd, faiss or torch.")]
Device = Annotated[str | None, flag("auto (the default), cpu or cuda.")]
Scheduler = Annotated[
    str | None, flag("Use this Dask scheduler's workers, as in tcp://HOST:8786.", metavar="ADDRESS")
]

# The fields of ReadOptions, which is not imported here because help must not wait for pydantic.
READ_FLAGS = {
    "time": "The column of times; two columns as Date+Time.",
    "entity": "The column of tickers.",
    "known_after": "A span added to every time, such as 30m, for bars stamped at their open.",
    "timezone": "The zone of times without an offset; UTC by default.",
    "date_order": "Settles dates such as 01/02/2020: dmy, mdy or ymd.",
    "time_format": "A strftime format, or what numbers count: s, ms, us, ns or excel.",
    "decimal": "The decimal mark: . or ,",
    "names": "Comma-separated column names, for a file without a header.",
    "header": "true or false: whether the first full row holds names, where that is unclear.",
    "encoding": "The text encoding, such as cp1251, if not Unicode or cp1252.",
    "text": "Comma-separated columns to keep as text.",
    "missing": "Comma-separated words or numbers that also mean 'no value'.",
    "table": "Which table or sheet to read, counting from 1.",
}


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave, so that the others keep the library's defaults."""
    return {name: value for name, value in flags.items() if value is not None}


def with_read_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags for reading a file; those given reach the command as the dict `reading`."""

    @functools.wraps(command)
    def wrapped(**flags: Any) -> None:
        reading = given(**{name: flags.pop(name) for name in READ_FLAGS})
        command(reading=reading, **flags)

    own = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, flag(text)],
        )
        for name, text in READ_FLAGS.items()
    ]
    wrapped.__dict__["__signature__"] = inspect.Signature(own + added)
    wrapped.__annotations__ = {one.name: one.annotation for one in own + added}
    return wrapped

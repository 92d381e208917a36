"""The files that a command writes."""

import os
import sys
from pathlib import Path
from typing import Any

from lookalike import frames
from lookalike.cli.plain_text import printable
from lookalike.cli.values import joins
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.report.results import Results
from lookalike.tables import writing

_FORMATS = {
    ".parquet": writing.PARQUET,
    ".csv": writing.CSV,
    ".json": writing.JSON,
    ".arrow": writing.ARROW,
}


def check(source: Path | None, joined: list[str] | None, **outputs: Path | None) -> None:
    """Refuse before the work what could not be saved after it. `outputs` are by flag."""
    rows = outputs.get("rows")
    if rows and rows.suffix.lower() not in _FORMATS:
        raise InvalidInputError(
            f"--rows {quoted(rows.name)} names no format; end it in {listed(list(_FORMATS))}."
        )
    read = [source or Path(), *(join["data"] for join in joins(joined) or ())]
    taken = [path.expanduser() for path in read]
    for path in (path.expanduser() for path in outputs.values() if path):
        if any(_same(path, other) for other in taken):
            raise InvalidInputError(
                f"Writing {quoted(path)} would replace the data or the other output; choose "
                "another name."
            )
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise _unwritable(path, "it is not a file in a writable folder")
        taken.append(path)


def save_results(done: Results[Any], report: Path | None, rows: Path | None) -> None:
    if rows:
        save_frame(rows, done.frame)
    if report:
        save(report, done.report().encode())


def save_frame(path: Path, frame: frames.Frame) -> None:
    """In the format that the name's ending tells, or else as CSV."""
    save(
        path, writing.write(frames.to_polars(frame), _FORMATS.get(path.suffix.lower(), writing.CSV))
    )


def save(path: Path, content: bytes) -> None:
    path = path.expanduser()
    try:
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, str(error.strerror)) from None
    print(printable(f"Wrote {path}"), file=sys.stderr)


def _same(path: Path, other: Path) -> bool:
    both = path.exists() and other.exists()
    return path.samefile(other) if both else path.resolve() == other.resolve()


def _unwritable(path: Path, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{quoted(path)} cannot be written ({cause}); check the path.")

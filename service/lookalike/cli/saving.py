"""The files that a command writes."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from lookalike.cli.plain_text import printable
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.tables import writing

_FORMATS = {
    ".parquet": writing.PARQUET,
    ".csv": writing.CSV,
    ".json": writing.JSON,
    ".arrow": writing.ARROW,
}


@dataclass(frozen=True)
class Outputs:
    report: Path | None
    rows: Path | None

    @classmethod
    def checked(cls, source: Path, report: Path | None, rows: Path | None) -> Self:
        """Refuse before the work what could not be saved after it."""
        report, rows = (path and path.expanduser() for path in (report, rows))
        if rows and rows.suffix.lower() not in _FORMATS:
            raise InvalidInputError(
                f"--rows {quoted(rows.name)} names no format; end it in {listed(list(_FORMATS))}."
            )
        taken = [source.expanduser()]
        for path in filter(None, (report, rows)):
            if any(_same(path, other) for other in taken):
                raise InvalidInputError(
                    f"Writing {quoted(path)} would replace the data or the other output; choose "
                    "another name."
                )
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise _unwritable(path, "it is not a file in a writable folder")
            taken.append(path)
        return cls(report, rows)


def save_frame(path: Path, frame: pl.DataFrame) -> None:
    """In the format that the name's ending tells, or else as CSV."""
    save(path, writing.write(frame, _FORMATS.get(path.suffix.lower(), writing.CSV)))


def save(path: Path, content: bytes) -> None:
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

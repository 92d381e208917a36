"""A model or peers as one file: a zip of `model.json` and a Parquet file per table.

Nothing learned is kept. A fit is a pure function of the spec and the rows, so loading fits again.
Every field of the spec is written, so that a later change of a default changes no answer.
"""

import io
import os
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel
from pydantic_core import from_json

from lookalike import frames
from lookalike.errors import InvalidInputError, StorageError, quoted
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.keywords import PathLike
from lookalike.tables import Table

FORMAT = 1
_MANIFEST = "model.json"

Kind = Literal["Model", "Peers"]


class SavedSettings(BaseModel):
    """All but the rows."""

    kind: Kind
    spec: dict[str, Any]
    named: list[str]  # the fields of the spec that the user gave
    output: frames.Output | None
    fitted_output: frames.Output | None = None
    defaults: dict[str, Any] = {}  # what the fields that depend on the data came to
    version: int = 0
    cutoff: datetime | None = None


@dataclass(frozen=True)
class Rows:
    table: Table
    joined: Mapping[str, Table]


@dataclass(frozen=True)
class Snapshot:
    """What `save` writes and `pickle` carries."""

    settings: SavedSettings
    current: Rows | None = None
    fitted: Rows | None = None  # as they were at the last fit


class _TableInfo(BaseModel):
    time: str | None
    entity: str | None
    columns: tuple[ColumnInfo, ...]
    notes: tuple[str, ...]


class _Places(BaseModel):
    table: int
    joined: dict[str, int]


class _Manifest(BaseModel):
    format: int
    settings: SavedSettings
    tables: list[_TableInfo]  # each is in a file named for its place here
    current: _Places | None
    fitted: _Places | None


def write(path: PathLike, snapshot: Snapshot) -> None:
    """Whole or not at all: a file that is there stays until the new one is complete."""
    target = Path(path).expanduser().resolve()
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                _pack(archive, snapshot)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise StorageError(
            f"{str(path)[:200]!r} cannot be written ({error.strerror}); check the path."
        ) from None
    finally:
        if partial.exists():
            partial.unlink()


def read(path: PathLike, kind: Kind) -> Snapshot:
    content, name = frames.read_path(Path(path)), quoted(Path(path).name)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            snapshot = _unpack(archive, name)
    except InvalidInputError:
        raise
    except _DAMAGE:
        raise InvalidInputError(
            f"{name} is damaged, or was not written by `save`; save the model again."
        ) from None
    if (held := snapshot.settings.kind) != kind:
        raise InvalidInputError(f"{name} holds a {held}; open it with {held}.load.")
    return snapshot


_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    pl.exceptions.PolarsError,
)


def _pack(archive: zipfile.ZipFile, snapshot: Snapshot) -> None:
    places: dict[Table, int] = {}

    def place(table: Table) -> int:
        return places.setdefault(table, len(places))

    current, fitted = (
        rows
        and _Places(
            table=place(rows.table), joined={name: place(one) for name, one in rows.joined.items()}
        )
        for rows in (snapshot.current, snapshot.fitted)
    )
    infos = [_TableInfo.model_validate(vars(table)) for table in places]
    manifest = _Manifest(
        format=FORMAT, settings=snapshot.settings, tables=infos, current=current, fitted=fitted
    )
    archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    for table, number in places.items():
        table.frame.write_parquet(out := io.BytesIO(), compression="lz4", statistics=False)
        archive.writestr(f"{number}.parquet", out.getbuffer())


def _unpack(archive: zipfile.ZipFile, name: str) -> Snapshot:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise zipfile.BadZipFile  # `save` deflates nothing, so nothing is inflated here
    fields = from_json(archive.read(_MANIFEST))
    if fields["format"] > FORMAT:
        raise InvalidInputError(
            f"{name} is of format {fields['format']}, but this Lookalike reads up to {FORMAT}; "
            "upgrade it."
        )
    manifest = _Manifest.model_validate(fields)
    tables = [
        Table(pl.read_parquet(archive.read(f"{number}.parquet")), **dict(info))
        for number, info in enumerate(manifest.tables)
    ]
    current, fitted = (
        Rows(tables[at.table], {name: tables[one] for name, one in at.joined.items()})
        if at
        else None
        for at in (manifest.current, manifest.fitted)
    )
    return Snapshot(manifest.settings, current, fitted)

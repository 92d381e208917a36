"""A model or peers as one file: a zip of `model.json` and a Parquet file per table.

Nothing learned is kept. A fit is a pure function of the spec and the rows, so loading fits again.
Every field of the spec is written, so that a later change of a default changes no answer.
"""

import io
import os
import uuid
import zipfile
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


class Settings(BaseModel):
    """All but the rows."""

    kind: Kind
    spec: dict[str, Any]
    named: list[str]  # the fields of the spec that the user gave
    output: frames.Output | None
    fitted_output: frames.Output | None = None
    version: int = 0
    cutoff: datetime | None = None


@dataclass(frozen=True)
class Snapshot:
    """What `save` writes and `pickle` carries. One table may go by several names."""

    settings: Settings
    tables: dict[str, Table]


class _TableInfo(BaseModel):
    file: str
    time: str | None
    entity: str | None
    columns: tuple[ColumnInfo, ...]
    notes: tuple[str, ...]


class _Manifest(BaseModel):
    format: int
    settings: Settings
    tables: dict[str, _TableInfo]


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
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    pl.exceptions.PolarsError,
)


def _pack(archive: zipfile.ZipFile, snapshot: Snapshot) -> None:
    files = {
        table: f"{place}.parquet"
        for place, table in enumerate(dict.fromkeys(snapshot.tables.values()))
    }
    infos = {
        name: _TableInfo(file=files[table], **vars(table))
        for name, table in snapshot.tables.items()
    }
    manifest = _Manifest(format=FORMAT, settings=snapshot.settings, tables=infos)
    archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    for table, file in files.items():
        table.frame.write_parquet(out := io.BytesIO(), compression="lz4", statistics=False)
        archive.writestr(file, out.getbuffer())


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
    by_file = {info.file: info for info in manifest.tables.values()}
    tables = {
        file: Table(pl.read_parquet(archive.read(file)), **{k: v for k, v in info if k != "file"})
        for file, info in by_file.items()
    }
    return Snapshot(
        manifest.settings, {role: tables[one.file] for role, one in manifest.tables.items()}
    )

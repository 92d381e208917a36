"""A consistent copy of a data directory, taken while its server runs."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from lookalike.errors import ConflictError, NotFoundError, StorageError
from lookalike.store.database import CATALOGUE, FILES, disk_errors, write_durably

_ATTEMPTS = 20


def back_up(directory: Path, destination: Path) -> None:
    """Make `destination` a data directory with the same content, API key aside."""
    if not (directory / CATALOGUE).is_file():
        raise NotFoundError(f"{directory} is not a data directory; name one with --data-dir.")
    if destination.exists():
        raise ConflictError(f"{destination} exists; name a new directory for the backup.")
    with disk_errors():
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
            draft = Path(scratch, "backup")
            draft.mkdir(mode=0o700)
            (draft / FILES).mkdir()
            _copy(directory, draft)
            draft.rename(destination)


def _copy(directory: Path, draft: Path) -> None:
    # Files never change, but the server may remove one that our copy of the catalogue names.
    # A newer catalogue then names its successor.
    for _ in range(_ATTEMPTS):
        named = _copy_catalogue(directory / CATALOGUE, draft / CATALOGUE)
        copied = {path.name for path in (draft / FILES).iterdir()}
        for name in copied - named:
            (draft / FILES / name).unlink()
        try:
            for name in named - copied:
                write_durably(draft / FILES / name, (directory / FILES / name).read_bytes())
        except FileNotFoundError as error:
            missing = error.filename
        else:
            return
    raise StorageError(f"{missing} is missing; delete its dataset or job, then back up again.")


def _copy_catalogue(source: Path, target: Path) -> set[str]:
    with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)
        return {name for (name,) in copy.execute("SELECT file FROM named_files")}

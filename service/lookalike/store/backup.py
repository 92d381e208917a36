"""A consistent, checked copy of a data directory, taken while its server runs."""

import shutil
import sqlite3
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from lookalike.errors import ConflictError, NotFoundError, StorageError
from lookalike.store import segments
from lookalike.store.database import BUSY_SECONDS, CATALOGUE
from lookalike.store.disk import disk_errors, sync_directory, synced
from lookalike.store.files import FILES

_ATTEMPTS = 20
_SCRATCH = ".lookalike-backup-"
_REMOVE_AT_EOF = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


def back_up(directory: Path, destination: Path) -> None:
    """Make `destination` a data directory with the same content, API key aside.

    `directory` is only read, so this also restores a backup.
    """
    if not (directory / CATALOGUE).is_file():
        raise NotFoundError(f"{directory} has no {CATALOGUE}; name a data directory or a backup.")
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise ConflictError(f"{destination} exists; name a new or empty directory for the copy.")
    with disk_errors():
        # An empty directory may be a volume, which no other can be renamed onto.
        folder = destination if destination.exists() else destination.parent
        folder.mkdir(parents=True, exist_ok=True)
        with _scratch(folder) as scratch:
            draft = scratch / "copy"
            draft.mkdir(mode=0o700)
            (draft / FILES).mkdir()
            _copy(directory, draft)
            sync_directory(draft / FILES)
            sync_directory(draft)
            if folder == destination:
                for name in (FILES, CATALOGUE):
                    (draft / name).rename(destination / name)
            else:
                draft.rename(destination)
        sync_directory(folder)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A child process removes it, even if we are killed. After a power cut the next copy does."""
    for lock in folder.glob(f"{_SCRATCH}*/copy"):
        with suppress(OSError), filelock.FileLock(lock.with_name("lock"), blocking=False):
            shutil.rmtree(lock.parent)
    scratch = folder / f"{_SCRATCH}{uuid.uuid4().hex}"
    command = [sys.executable, "-I", "-S", "-c", _REMOVE_AT_EOF, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        scratch.mkdir(mode=0o700)
        with filelock.FileLock(scratch / "lock"):
            yield scratch


def _copy(directory: Path, draft: Path) -> None:
    # Files never change, but the server may remove one that our copy of the catalogue names.
    # A newer catalogue then names its successor.
    missing: list[str] = []
    for _ in range(_ATTEMPTS):
        with closing(_copy_catalogue(directory / CATALOGUE, draft / CATALOGUE)) as catalogue:
            stored = catalogue.execute(segments.ALL).fetchall()
            for path in {*(draft / FILES).iterdir()} - {draft / FILES / str(s[0]) for s in stored}:
                path.unlink()
            faults = [(s, how) for s in stored if (how := _fetch(catalogue, s, directory, draft))]
            before, missing = missing, [one["file"] for one, how in faults if how == "missing"]
            if not faults:
                return
            if before == missing:
                found = " ".join(segments.damage(catalogue, *fault) for fault in faults[:10])
                raise StorageError(f"Nothing was copied. {found}")
    raise StorageError(f"{directory} changes faster than it can be copied; try again.")


def _fetch(
    catalogue: sqlite3.Connection, segment: sqlite3.Row, directory: Path, draft: Path
) -> str | None:
    """Copy a segment, unless that is done. Returns what is wrong with it."""
    target = segment["file"] and draft / FILES / segment["file"]
    if target and target.exists():
        return None
    if (content := segments.source(catalogue, directory / FILES, segment)) is None:
        return "missing"
    if not target:
        return None if segments.is_sound(segment, content) else "damaged"
    with content, synced(target) as copy:
        if segments.is_sound(segment, content, copy):
            return None
    target.unlink()
    return "damaged"


def _copy_catalogue(source: Path, target: Path) -> sqlite3.Connection:
    target.unlink(missing_ok=True)
    if not _snapshot(source, target):
        for path in source.parent.glob(f"{source.name}*"):
            with path.open("rb") as content, synced(target.with_name(path.name)) as file:
                shutil.copyfileobj(content, file)
    copy = sqlite3.connect(target)
    copy.row_factory = sqlite3.Row
    try:
        copy.execute("PRAGMA journal_mode = DELETE")
        if (finding := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise StorageError(f"{source} is damaged ({finding[:200]}); restore an older backup.")
    except BaseException:
        copy.close()
        raise
    return copy


def _snapshot(source: Path, target: Path) -> bool:
    """False if SQLite would have to write beside `source`, which it never must under a server.

    That is so after a crash in mid-commit, and for format 1, which has a write-ahead log.
    """
    with source.open("rb") as file:
        has_log = file.read(19)[18:] == b"\2"
    if has_log and not source.with_name(f"{source.name}-wal").exists():
        return False
    uri = f"{source.resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, BUSY_SECONDS, uri=True)) as live:
        try:
            live.execute("SELECT 1 FROM sqlite_master").fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                return False
            raise
        with closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
    return True

"""The data directory: its lock, its SQLite catalogue and the files that the catalogue names."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import filelock

from lookalike.errors import StorageError
from lookalike.store.formats import FORMAT, upgrade

CATALOGUE = "catalogue.sqlite"
FILES = "files"

_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA foreign_keys = ON;
PRAGMA journal_size_limit = 0;
"""


class Database:
    """One connection, used by one thread at a time. No other process may open the directory."""

    def __init__(self, directory: Path) -> None:
        self.files = directory / FILES
        self._mutex = threading.RLock()
        with disk_errors(), ExitStack() as stack:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.callback(_lock(directory).release)
            self.files.mkdir(exist_ok=True)
            connection = sqlite3.connect(
                directory / CATALOGUE, isolation_level=None, check_same_thread=False
            )
            self._connection = stack.enter_context(closing(connection))
            connection.row_factory = sqlite3.Row
            self._prepare(directory)
            self._remove_orphans()
            self._opened = stack.pop_all()

    def close(self) -> None:
        with self._mutex:
            self._opened.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """No commit happens meanwhile, so every file that the catalogue names can be opened."""
        with self._mutex, disk_errors():
            yield self._connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk by the time it ends."""
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def query(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self.reading() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def new_file(self, content: bytes, suffix: str) -> Iterator[str]:
        """Yield the name of a synced file for a transaction to record; remove it if that fails."""
        name = uuid.uuid4().hex + suffix
        try:
            with disk_errors():
                write_durably(self.files / name, content)
            yield name
        except BaseException:
            if not self.query("SELECT 1 FROM named_files WHERE file = ?", name):
                self.remove_files([name])
            raise

    def remove_files(self, names: list[str]) -> None:
        """Call after the commit that forgets them. The next start removes any that resist."""
        for name in names:
            with suppress(OSError):
                (self.files / name).unlink()

    def shrink(self) -> None:
        """Hand the catalogue's free pages back to the file system."""
        self.query("PRAGMA wal_checkpoint(PASSIVE)")

    def _prepare(self, directory: Path) -> None:
        found = self.query("PRAGMA user_version")[0][0]
        if found == 0 and any(self.files.iterdir()):
            raise StorageError(
                f"{directory} has data files but no catalogue; restore {CATALOGUE} from a backup "
                "or choose another data directory."
            )
        if not 0 <= found <= FORMAT:
            raise StorageError(
                f"{directory} is in format {found}, but this release reads format {FORMAT}; "
                "upgrade Lookalike or choose another data directory."
            )
        if found == 0:
            self._connection.execute("PRAGMA auto_vacuum = FULL")
        self._connection.executescript(_PRAGMAS)
        if found < FORMAT:
            upgrade(self._connection, found)
            _sync_directory(directory)

    def _remove_orphans(self) -> None:
        named = {row["file"] for row in self.query("SELECT file FROM named_files")}
        self.remove_files([path.name for path in self.files.iterdir() if path.name not in named])


@contextmanager
def disk_errors() -> Iterator[None]:
    """Report a full or damaged disk as such."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # these are faults of the code, not of the disk
    except (OSError, sqlite3.DatabaseError) as error:
        raise StorageError(
            f"The data directory cannot be used ({getattr(error, 'strerror', None) or error}); "
            "check its free space and permissions, or restore it from a backup."
        ) from error


def write_durably(path: Path, content: bytes) -> None:
    """Leave the whole file, which only its owner may read, or none of it."""
    draft = path.with_name(path.name + ".draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _lock(directory: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(directory / "lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(
            f"Another server is using {directory}; stop it or choose another data directory."
        ) from None
    return lock

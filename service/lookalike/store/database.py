"""The data directory: its lock, its SQLite catalogue and the files that the catalogue names."""

import logging
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import filelock

from lookalike.errors import StorageError
from lookalike.store import files
from lookalike.store.disk import Reserve, disk_errors, sync_directory
from lookalike.store.formats import FORMAT, upgrade

CATALOGUE = "catalogue.sqlite"
BUSY_SECONDS = 60  # a backup and a commit each wait for the other

# A rollback journal, because SQLite silently drops every commit after a bad bit in a write-ahead
# log. A deletion must fit in the reserve: erasing or moving the freed pages would journal them.
_PRAGMAS = """
PRAGMA journal_mode = PERSIST;
PRAGMA journal_size_limit = 262144;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = OFF;
"""
_PAGES_PER_VACUUM = 64

_logger = logging.getLogger(__name__)


class Database:
    """One connection, used by one thread at a time. No other process may open the directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.files = directory / files.FILES
        self.reserve = Reserve(directory / "reserve")
        self.damaged: set[tuple[str | None, int]] = set()  # files and checksums, as they are found
        self._removed: list[tuple[str]] = []  # the next commit forgets them, which saves one
        self._mutex = threading.RLock()
        with disk_errors(), ExitStack() as stack:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.callback(_lock(directory).release)
            self.files.mkdir(exist_ok=True)
            connection = sqlite3.connect(
                directory / CATALOGUE, BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection = stack.enter_context(closing(connection))
            connection.row_factory = sqlite3.Row
            with self._spending_reserve():
                self._prepare()
                self._tidy()
                named = {row["file"] for row in self.query("SELECT file FROM named_files")}
                with housekeeping(), disk_errors():
                    files.reconcile(directory, named)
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
    def transaction(self, frees: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk by the time it ends, with the files it dropped gone.

        One that only `frees` space works on a full disk, and shrinks the catalogue.
        """
        with self.reading() as connection, ExitStack() as stack:
            if frees:
                stack.enter_context(self._spending_reserve())
            else:
                self.reserve.fill()
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                connection.executemany("DELETE FROM deleted_files WHERE file = ?", self._removed)
                yield connection
            self._tidy(vacuum=frees)

    def query(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self.reading() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def new_file(self) -> Iterator[tuple[str, Path]]:
        """A name for a transaction to record, and the draft to write first."""
        path = self.files / (uuid.uuid4().hex + files.SUFFIX)
        try:
            yield path.name, files.draft_of(path)
        finally:
            with housekeeping(), self.reading():
                if self.query("SELECT 1 FROM named_files WHERE file = ?", path.name):
                    files.publish(path)
                else:
                    files.remove(path)

    @contextmanager
    def _spending_reserve(self) -> Iterator[None]:
        self.reserve.release()
        try:
            yield
        finally:
            with suppress(OSError):
                self.reserve.fill()

    def _tidy(self, vacuum: bool = False) -> None:
        with housekeeping(), self.reading() as connection:
            deleted = [tuple(row) for row in self.query("SELECT file FROM deleted_files")]
            for (name,) in deleted:
                files.remove(self.files / name)
            if deleted:
                sync_directory(self.files)
            self._removed = deleted
            self.damaged -= {key for key in self.damaged.copy() if not self._is_stored(*key)}
            free = self.query("PRAGMA freelist_count")[0][0] if vacuum else 0
            for _ in range(free // _PAGES_PER_VACUUM):
                connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM})")

    def _is_stored(self, file: str | None, checksum: int) -> bool:
        found = "SELECT 1 FROM {} WHERE file IS ? AND checksum = ?"
        return any(self.query(found.format(table), file, checksum) for table in ("pieces", "jobs"))

    def _prepare(self) -> None:
        found = self.query("PRAGMA user_version")[0][0]
        if found == 0 and any(self.files.iterdir()):
            raise StorageError(
                f"{self.directory} has data files but no catalogue; copy {CATALOGUE} into it from "
                f"a backup, or rename {files.FILES} to {files.SET_ASIDE} to start empty. Either "
                f"way, files that the catalogue lacks are kept in {files.SET_ASIDE}."
            )
        if not 0 <= found <= FORMAT:
            raise StorageError(
                f"{self.directory} is in format {found}, but this release reads up to format "
                f"{FORMAT}; upgrade Lookalike or choose another data directory."
            )
        if found < FORMAT:
            self._connection.executescript("PRAGMA auto_vacuum = INCREMENTAL")
        self._connection.executescript(_PRAGMAS)
        if found < FORMAT:
            upgrade(self._connection, found)
            sync_directory(self.directory)


@contextmanager
def housekeeping() -> Iterator[None]:
    """For work after a commit, whose failure must not make a stored write look lost."""
    try:
        yield
    except StorageError as error:
        _logger.warning("Tidying the store will be tried again later. %s", error)


def _lock(directory: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(directory / "lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(
            f"Another server is using {directory}; stop it or choose another data directory."
        ) from None
    return lock

"""Datasets, their revisions, model versions and jobs, kept in one data directory."""

from pathlib import Path

from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.store import files
from lookalike.store.database import Database, housekeeping
from lookalike.store.datasets import Datasets
from lookalike.store.jobs import Jobs
from lookalike.store.models import Models


class Store:
    """Safe to use from many threads. A method that has returned has reached the disk."""

    def __init__(self, directory: Path, backend: Backend, cache: Cache) -> None:
        self.database = Database(directory)
        self.datasets = Datasets(self.database, cache)
        self.models = Models(self.database, self.datasets, backend, cache)
        self.jobs = Jobs(self.database, self.datasets)
        with housekeeping(), self.datasets.releasing():
            pass  # format 1 freed a deletion's rows in a second commit, which may never have come

    def problems(self) -> list[str]:
        """What needs an operator, in words that show no name. It never waits for a write."""
        database, problems = self.database, []
        if database.reserve.disk_is_full():
            problems.append("The disk is full; delete datasets, versions or jobs, or add space.")
        if database.damaged:
            problems.append("Some stored rows are damaged or missing; the log says whose they are.")
        if files.set_aside(database.directory):
            problems.append(
                f"Files that the catalogue lacks are in {files.SET_ASIDE}, in the data directory; "
                "upload or delete them."
            )
        return problems

    def close(self) -> None:
        self.database.close()

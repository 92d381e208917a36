"""Datasets, their revisions, model versions and jobs, kept in one data directory."""

from pathlib import Path

from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.store.database import Database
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
        self.datasets.collect()  # a crash may have come between a deletion and its tidying

    def close(self) -> None:
        self.database.close()

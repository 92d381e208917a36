"""The record of jobs. One that has not ended holds its revision; one that is done, its rows."""

import sqlite3
from contextlib import nullcontext
from datetime import UTC, datetime

import polars as pl

from lookalike.errors import LookalikeError, NotFoundError
from lookalike.specs.jobs import Job, JobInfo, Result
from lookalike.specs.replies import Problem
from lookalike.store import log
from lookalike.store.database import Database
from lookalike.store.datasets import Datasets, Revision, housekeeping

INTERRUPTED = Problem.of(
    LookalikeError("The job was interrupted, because the server stopped; start it again.")
)


class Jobs:
    def __init__(self, database: Database, datasets: Datasets) -> None:
        self._database = database
        self._datasets = datasets
        for row in database.query("SELECT * FROM jobs WHERE dataset NOT NULL"):
            with housekeeping():
                self.end(_info(row))

    def all(self) -> list[JobInfo]:
        """Oldest first."""
        return list(map(_info, self._database.query("SELECT info FROM jobs ORDER BY rowid")))

    def get(self, job_id: str) -> Job:
        row = self._row(job_id)
        return Job.model_validate_json(row["done"]) if row["done"] else Job(**dict(_info(row)))

    def rows(self, job_id: str) -> pl.DataFrame:
        row = self._row(job_id)
        if not row["done"]:
            raise _info(row).unfinished()
        return log.read_file(self._database, row, "delete the job and start it again")

    def add(self, job: JobInfo, revision: Revision) -> None:
        """Until `end`, the record says that the job was interrupted: a crash leaves it so."""
        left = job.model_copy(update={"state": "failed", "error": INTERRUPTED})
        with self._database.transaction() as connection:
            connection.execute(
                "INSERT INTO jobs (id, info, dataset, logged) VALUES (?, ?, ?, ?)",
                (job.id, left.model_dump_json(), revision.dataset, revision.logged),
            )

    def end(
        self, job: JobInfo, result: Result | None = None, rows: pl.DataFrame | None = None
    ) -> None:
        """Record how a job ended, and let go of its revision. Only the first call counts."""
        job = job.model_copy(update={"ended_at": datetime.now(UTC)})
        done = result and Job(**dict(job), result=result).model_dump_json()
        with (
            nullcontext() if rows is None else log.new_segment(self._database, rows) as piece,
            self._database.transaction() as connection,
        ):
            file, checksum = (piece.file, piece.checksum) if piece else (None, None)
            counted = connection.execute(
                "UPDATE jobs SET info = ?, done = ?, file = ?, checksum = ?, dataset = NULL, "
                "logged = NULL WHERE id = ? AND dataset NOT NULL",
                (job.model_dump_json(), done, file, checksum, job.id),
            ).rowcount
        if file and not counted:
            self._database.remove_files([file])
        self._datasets.collect()

    def delete(self, job_id: str) -> None:
        with self._database.transaction() as connection:
            file = self._row(job_id)["file"]
            connection.execute("DELETE FROM jobs WHERE id = ?", (job_id,))
        self._database.remove_files([file] if file else [])
        self._datasets.collect()

    def _row(self, job_id: str) -> sqlite3.Row:
        for row in self._database.query("SELECT * FROM jobs WHERE id = ?", job_id):
            return row
        raise NotFoundError(f"There is no job {job_id[:200]!r}; list the jobs to find its id.")


def _info(row: sqlite3.Row) -> JobInfo:
    return JobInfo.model_validate_json(row["info"])

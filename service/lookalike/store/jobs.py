"""The record of jobs. One that has not ended holds its revision; one that is done, its rows."""

import io
import sqlite3
from contextlib import nullcontext
from dataclasses import astuple
from datetime import UTC, datetime

import polars as pl

from lookalike.errors import LookalikeError, NotFoundError
from lookalike.runtime import memory
from lookalike.specs.jobs import Job, JobInfo, Result
from lookalike.specs.replies import Problem
from lookalike.store import segments
from lookalike.store.database import Database, housekeeping
from lookalike.store.datasets import Datasets, Inputs

INTERRUPTED = Problem.of(
    LookalikeError("The job was interrupted, because the server stopped; start it again.")
)

_EXPANSION = 4  # of a job's rows in memory, over their file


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
        with self._database.reading() as connection:
            if not (row := self._row(job_id))["done"]:
                raise _info(row).unfinished()
            [segment] = self._database.query(f"{segments.ALL} WHERE job = ?", job_id)
            source = segments.source(connection, self._database.files, segment)
        with source or io.BytesIO() as content:
            memory.reserve("the job's rows", _EXPANSION * content.seek(0, io.SEEK_END))
            content.seek(0)
            return segments.decode(self._database, segment, source)

    def add(self, job: JobInfo, inputs: Inputs) -> None:
        """Until `end`, the record says that the job was interrupted: a crash leaves it so."""
        left = job.model_copy(update={"state": "failed", "error": INTERRUPTED})
        with self._database.transaction() as connection:
            connection.execute(
                "INSERT INTO jobs (id, info, dataset, logged) VALUES (?, ?, ?, ?)",
                (job.id, left.model_dump_json(), *astuple(inputs.revision)),
            )
            inputs.record_joins(connection, job=job.id)

    def end(
        self, job: JobInfo, result: Result | None = None, rows: pl.DataFrame | None = None
    ) -> None:
        """Record how a job ended, and let go of its revision. Only the first call counts."""
        job = job.model_copy(update={"ended_at": datetime.now(UTC)})
        done = result and Job(**dict(job), result=result).model_dump_json()
        about = f"the rows of job {job.id}"
        with (
            nullcontext() if rows is None else segments.new(self._database, rows, about) as piece,
            self._datasets.releasing(frees=rows is None) as connection,
        ):
            file, checksum = (piece.file, piece.checksum) if piece else (None, None)
            connection.execute(
                "UPDATE jobs SET info = ?, done = ?, file = ?, checksum = ?, dataset = NULL, "
                "logged = NULL WHERE id = ? AND dataset NOT NULL",
                (job.model_dump_json(), done, file, checksum, job.id),
            )
            connection.execute("DELETE FROM joins WHERE job = ?", (job.id,))

    def delete(self, job_id: str) -> None:
        with self._datasets.releasing() as connection:
            self._row(job_id)
            connection.execute("DELETE FROM jobs WHERE id = ?", (job_id,))

    def _row(self, job_id: str) -> sqlite3.Row:
        for row in self._database.query("SELECT * FROM jobs WHERE id = ?", job_id):
            return row
        raise NotFoundError(f"There is no job {job_id[:200]!r}; list the jobs to find its id.")


def _info(row: sqlite3.Row) -> JobInfo:
    return JobInfo.model_validate_json(row["info"])

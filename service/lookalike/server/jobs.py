"""The queue of jobs, and the one thread that works through it.

A job's chunks use the whole compute pool, so running two at once would finish neither sooner.
"""

import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from lookalike.errors import BusyError, LookalikeError, StorageError
from lookalike.report.results import Results
from lookalike.runtime import cancellation, cluster
from lookalike.runtime.cancellation import CancelledError
from lookalike.runtime.memory import Budget
from lookalike.runtime.runner import Runner
from lookalike.specs.jobs import Job, JobInfo, Kind
from lookalike.specs.replies import Problem
from lookalike.store.datasets import Inputs
from lookalike.store.jobs import INTERRUPTED, Jobs

Work = Callable[[Runner], Results[Any]]

_logger = logging.getLogger(__name__)


@dataclass
class _Entry:
    job: JobInfo
    work: Work

    def update(self, **changes: Any) -> None:
        self.job = self.job.model_copy(update=changes)


class Queue:
    """A job that has not ended is described from here, and any other from the store."""

    def __init__(self, stored: Jobs, budget: Budget, limit: int, scheduler: str | None) -> None:
        self._stored = stored
        self._budget = budget
        self._limit = limit
        self._scheduler = scheduler
        self._live: dict[str, _Entry] = {}  # oldest first
        self._unrecorded: dict[str, JobInfo] = {}  # ended while the disk refused writes
        self._changed = threading.Condition()
        self._closing = False
        self._worker = threading.Thread(target=self._work, name="lookalike-job", daemon=True)
        self._worker.start()

    def submit(self, kind: Kind, inputs: Inputs, work: Work, /, **about: Any) -> Job:
        """Call while nothing can free `inputs`. `about` are further fields of `JobInfo`."""
        job = JobInfo(id=uuid.uuid4().hex, kind=kind, created_at=datetime.now(UTC), **about)
        with self._changed:
            self._check_room()
            self._stored.add(job, inputs)
            self._live[job.id] = _Entry(job, work)
            self._changed.notify()
        return Job(**dict(job))

    def all(self) -> list[JobInfo]:
        with self._changed:
            return [self._in_memory(job.id) or job for job in self._stored.all()]

    def live_states(self) -> list[str]:
        """Without the lock, which is held while the store syncs."""
        return [entry.job.state for entry in list(self._live.values())]

    def get(self, job_id: str) -> Job:
        with self._changed:
            job = self._in_memory(job_id)
        return Job(**dict(job)) if job else self._stored.get(job_id)

    def cancel(self, job_id: str) -> bool:
        """Whether the job had not ended. If it is running, its work stops after this chunk."""
        with self._changed:
            if entry := self._live.get(job_id):
                self._end(entry, state="cancelled")
            return entry is not None

    def delete(self, job_id: str) -> None:
        self._stored.delete(job_id)
        self._unrecorded.pop(job_id, None)

    def stop(self) -> None:
        """Start no other job, and cancel this one. The store says that they were interrupted."""
        self._closing = True

    def close(self) -> None:
        with self._changed:
            self.stop()
            self._changed.notify()
        self._worker.join()

    def _check_room(self) -> None:
        if len(self._live) >= self._limit:
            raise BusyError(
                f"The queue holds its limit of {self._limit} jobs; try again when one has ended, "
                "cancel one, or raise LOOKALIKE_MAX_JOBS."
            )

    def _in_memory(self, job_id: str) -> JobInfo | None:
        return entry.job if (entry := self._live.get(job_id)) else self._unrecorded.get(job_id)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._live or self._closing)
                if self._closing:
                    return
                entry = next(iter(self._live.values()))
                entry.update(state="running", started_at=datetime.now(UTC))
            try:
                with self._budget.claim(waits=True):
                    self._run(entry)
            except CancelledError:
                self._end(entry, state="failed", error=INTERRUPTED)  # unless it was cancelled
            except LookalikeError as error:
                self._end(entry, state="failed", error=Problem.of(error))
            except BaseException:  # a panic in polars is no Exception, and must not end the thread
                _logger.exception("Job %s failed.", entry.job.id)
                fault = LookalikeError("The job met a fault; the server's log has the details.")
                self._end(entry, state="failed", error=Problem.of(fault))
            del entry  # its work may hold a deleted model

    def _run(self, entry: _Entry) -> None:
        job_id = entry.job.id

        def cancelled() -> bool:
            return self._closing or job_id not in self._live

        with cancellation.when(cancelled):
            runner = cluster.runner(
                self._scheduler, lambda done: entry.update(progress=done), cancelled
            )
            found = entry.work(runner)
        done = entry.job.model_copy(update={"state": "done", "progress": 1.0})
        self._stored.end(done, found.result, found.frame)
        with self._changed:
            self._live.pop(job_id, None)

    def _end(self, entry: _Entry, **changes: Any) -> None:
        with self._changed:
            if self._live.pop(entry.job.id, None):
                job = entry.job.model_copy(update=changes)
                try:
                    self._stored.end(job)
                except StorageError:
                    self._unrecorded[job.id] = job

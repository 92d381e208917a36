"""What runs on a worker: a job's data is rebuilt there once, on the worker's own device."""

import threading
import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import lookalike
from lookalike.errors import DeviceError
from lookalike.runtime.runner import compute

S = TypeVar("S")
C = TypeVar("C")
R = TypeVar("R")


class WorkerPayload(Generic[S]):
    """Dask keeps one on each worker while the job wants it; what was built from it goes with it."""

    def __init__(self, rebuild: Callable[[], S], version: str) -> None:
        self._rebuild = rebuild
        self._version = version
        self._built: S | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPayload, (self._rebuild, self._version)

    def open(self) -> S:
        if self._version != lookalike.__version__:
            raise DeviceError(
                f"A worker has Lookalike {lookalike.__version__}, but the job comes from "
                f"{self._version}; install the same version on both."
            )
        with self._lock:
            if self._built is None:
                self._built = self._rebuild()
            return self._built


def keep(payload: WorkerPayload[S]) -> WorkerPayload[S]:
    """The task whose result holds a payload on one worker."""
    return payload


def run_chunk(function: Callable[[S, C], R], payload: WorkerPayload[S], chunk: C) -> R | Exception:
    """An error is returned: raised, it would keep the data alive in a cycle of Dask's frames."""
    try:
        return compute(function, payload.open(), chunk)
    except Exception as error:
        error.add_note(f"On the worker:\n{traceback.format_exc()}")
        return error.with_traceback(None)

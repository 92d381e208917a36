"""Choosing between the CPU and the GPU by timing both on some of a search's own queries."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from lookalike.search.engine import Route, Trial

_FIRST_QUERIES, _GROWTH = 64, 8
_LONG_ENOUGH = 0.02  # Seconds, beside which the fixed costs of a search are small.
_ROUND_TRIP = 0.0002  # Seconds. No device answers sooner, so it need not be sent the rows.
_SEARCHING_PER_TRIAL = 50  # Load and data change, so trials are repeated with 2% of the time.


@dataclass
class _Choice:
    route: Route
    uses_left: float


class Trials:
    """The quicker route for each kind of search: its features, and its sizes within 2 to 4x."""

    def __init__(self, cpu: Route, step_down: Callable[[Route, Exception], None]) -> None:
        self._cpu, self._step_down = cpu, step_down
        self._choices: dict[Hashable, _Choice] = {}
        self._lock = threading.Lock()

    def quicker(self, gpu: Route, work: int, features: int, trial: Trial) -> Route:
        """One trial runs at a time, and other searches do not wait for it."""
        sizes = work.bit_length() // 2, trial.queries.bit_length() // 2, trial.k.bit_length()
        kind = gpu, features, *sizes
        choice = self._choices.get(kind, _Choice(gpu, 0))
        if choice.uses_left <= 0 and self._lock.acquire(blocking=False):
            try:
                choice = self._choices[kind] = self._choose(gpu, trial)
            finally:
                self._lock.release()
        choice.uses_left -= 1
        return choice.route

    def _choose(self, gpu: Route, trial: Trial) -> _Choice:
        began = time.perf_counter()
        seconds = {self._cpu: _seconds(self._cpu, trial)}
        try:
            if seconds[self._cpu] > _ROUND_TRIP:
                seconds[gpu] = _seconds(gpu, trial)
        except Exception as error:
            self._step_down(gpu, error)
            return _Choice(self._cpu, 0)
        route = min(seconds, key=seconds.__getitem__)
        return _Choice(route, _SEARCHING_PER_TRIAL * (time.perf_counter() - began) / seconds[route])


def _seconds(route: Route, trial: Trial) -> float:
    """How long the whole search would take, from a slice in the middle of its queries."""
    count = _FIRST_QUERIES
    while True:
        count = min(count, trial.queries)
        some = slice(first := (trial.queries - count) // 2, first + count)
        seconds = min(_timed(route, trial, some) for _ in range(2))  # One builds and compiles.
        if seconds >= _LONG_ENOUGH or count == trial.queries:
            return seconds * trial.queries / count
        count *= _GROWTH


def _timed(route: Route, trial: Trial, some: slice) -> float:
    began = time.perf_counter()
    trial.run(route, some)
    return time.perf_counter() - began

"""Which engine serves a search, on which device, and why the GPU is not in use if it is not."""

import functools
import logging
import os
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from lookalike.errors import DeviceError
from lookalike.runtime import threads
from lookalike.search import routes, self_check
from lookalike.search.engine import Route, Tally, Trial
from lookalike.search.trials import Trials

ENGINES = ("auto", "simd", "faiss", "torch")
DEVICES = ("auto", "cpu", "cuda")

# Work is counted in values: rows in range times features, summed over the queries.
_WORTH_AN_ENGINE = 30_000
_SCANS_BEFORE_PACKING = 3  # Packing the rows costs about as much as this many float64 scans.
_SCANNED_PER_SECOND = 40_000_000_000  # By a thread.
_TORCH_LOAD_SECONDS = 5.0
_COOLDOWN_SECONDS = 60.0  # How long an engine that ran out of memory is passed over.
_CHECKED_KS = (10, 300)  # Engines select many neighbours in another way than few.

_log = logging.getLogger("lookalike.search")


@dataclass(frozen=True)
class Status:
    """What serves large searches now. `reason` says why that is less than the GPU's best."""

    engine: str
    device: str
    reason: str | None


class Backend:
    """The engines that this process may use. With both set to `auto`, each search gets the
    one that suits its size; a named engine or device serves every search."""

    def __init__(self, engine: str = "auto", device: str = "auto") -> None:
        if engine not in ENGINES or device not in DEVICES:
            raise DeviceError(
                f"engine must be one of {', '.join(ENGINES)} and device one of "
                f"{', '.join(DEVICES)}; got '{engine}' and '{device}'."
            )
        if device == "cuda" and engine in ("simd", "faiss"):
            raise DeviceError(f"engine '{engine}' runs on the CPU only; use 'torch' or 'auto'.")
        self._engine, self._device = engine, device
        self._cpu = routes.on_cpu("simd" if engine == "auto" else engine)
        self._gpu: list[Route] | None = None  # Best first; None until probed.
        self._passed: set[Route] = set()  # Their self-check.
        self._failures: dict[Route | None, tuple[float, str]] = {}  # Until when, and why.
        self._checking = threading.RLock()
        self._trials = Trials(self._cpu, self.step_down)
        self._totals: dict[tuple[str, str], Tally] = defaultdict(Tally)
        self._counting = threading.Lock()

    def start(self) -> None:
        """Probe the device and compile the kernels now, rather than in the first search."""
        self._gpu_routes()
        for kind in ("euclidean", "manhattan"):
            for k in _CHECKED_KS:
                self_check.check_answers(self._cpu.build, self_check.Case(kind, k=k))

    def status(self) -> Status:
        best = next((route for route in self._gpu_routes() if self._usable(route)), self._cpu)
        ahead = takewhile(lambda route: route is not best, [None, *self._gpu_routes()])
        reasons = [self._failures[route][1] for route in ahead if route in self._failures]
        return Status(best.engine, best.device, " ".join(reasons) or None)

    def route(
        self, work: int, features: int, rows: int, searched: int, trial: Trial | None = None
    ) -> Route | None:
        """The route for `work` rows in range, on an index that has had `searched` in all.

        None means that a plain float64 scan is quickest. Without a trial, the GPU is presumed
        quicker than the CPU.
        """
        if not work:
            return None
        if self._engine != "auto" or self._device == "cuda":
            return self._best_gpu() or self._cpu
        values = work * features
        if values < _WORTH_AN_ENGINE or searched <= _SCANS_BEFORE_PACKING * rows:
            return None
        if self._gpu is None and not self._worth_loading_torch(values):
            return self._cpu
        gpu = self._best_gpu()
        if gpu is None or trial is None:
            return gpu or self._cpu
        return self._trials.quicker(gpu, work, features, trial)

    def record(self, route: Route, tally: Tally) -> None:
        with self._counting:
            total = self._totals[route.engine, route.device]
            total.queries += tally.queries
            total.retries += tally.retries
            total.fallbacks += tally.fallbacks
            total.seconds += tally.seconds

    def totals(self) -> dict[tuple[str, str], Tally]:
        """What has been searched so far, by engine and device."""
        with self._counting:
            return {served: replace(total) for served, total in self._totals.items()}

    def step_down(self, route: Route, error: Exception) -> None:
        """Pass over a GPU route that failed: for a while if out of memory, otherwise for good."""
        if route is self._cpu:
            raise error
        full = routes.is_out_of_memory(error)
        self._note(route, routes.explain(route, error), _COOLDOWN_SECONDS if full else np.inf)
        if full:
            routes.release_device_memory()

    def _worth_loading_torch(self, values: int) -> bool:
        spent = sum(total.seconds for total in self.totals().values())
        return spent + values / (_SCANNED_PER_SECOND * threads.count()) > _TORCH_LOAD_SECONDS

    def _note(self, route: Route | None, reason: str, seconds: float, log: bool = True) -> None:
        if log and self._failures.get(route, (0, ""))[1] != reason:
            _log.warning(reason)
        self._failures[route] = time.monotonic() + seconds, reason

    def _resting(self, route: Route) -> bool:
        return route in self._failures and self._failures[route][0] > time.monotonic()

    def _usable(self, route: Route) -> bool:
        return route in self._passed and not self._resting(route)

    def _best_gpu(self) -> Route | None:
        return next((route for route in self._gpu_routes() if self._passes(route)), None)

    def _passes(self, route: Route) -> bool:
        """Check a route when it is first needed, and again if it ran out of memory in the check.
        Meanwhile other searches pass it over."""
        due = route not in self._passed and not self._resting(route)
        if due and self._checking.acquire(blocking=False):
            try:
                for k in _CHECKED_KS:
                    self_check.check(route.build, self_check.Case(k=k))
                self._passed.add(route)
            except Exception as error:
                self.step_down(route, error)
            finally:
                self._checking.release()
        return self._usable(route)

    def _gpu_routes(self) -> list[Route]:
        if self._gpu is None:
            with self._checking:
                self._gpu = self._probe() if self._gpu is None else self._gpu
        return self._gpu

    def _probe(self) -> list[Route]:
        if self._device == "cpu" or self._engine in ("simd", "faiss"):
            choice = "device 'cpu'" if self._device == "cpu" else f"engine '{self._engine}'"
            self._note(None, f"The GPU is not used, as {choice} was chosen.", np.inf, log=False)
            return []
        self._failures.clear()
        if missing := routes.missing_for_cuda():
            self._note(None, missing, np.inf, log=routes.driver_version() is not None)
        offered = [] if missing else routes.on_cuda()
        if not any(map(self._passes, offered)) and self._device == "cuda":
            reasons = " ".join(why for _, why in self._failures.values())
            raise DeviceError(f"device 'cuda' cannot be used. {reasons}")
        return offered


@dataclass(frozen=True)
class Pinned:
    """In place of a `Backend`: one route, or else the float64 scan, and no stepping down."""

    only: Route | None

    def route(
        self, work: int, features: int, rows: int, searched: int, trial: Trial | None = None
    ) -> Route | None:
        return self.only if work else None

    def record(self, route: Route, tally: Tally) -> None:
        pass

    def step_down(self, route: Route, error: Exception) -> None:
        raise error


@functools.cache
def worker_backend() -> Backend:
    """A cluster worker's own, from its `LOOKALIKE_ENGINE` and `LOOKALIKE_DEVICE`."""
    engine, device = (os.environ.get(f"LOOKALIKE_{name}") for name in ("ENGINE", "DEVICE"))
    backend = Backend(engine or "auto", device or "auto")
    backend.start()
    return backend

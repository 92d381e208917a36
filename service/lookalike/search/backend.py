"""Which engine serves a search, on which device, and why the GPU is not in use if it is not."""

import functools
import logging
import os
import threading
import time
from dataclasses import dataclass

import numpy as np

from lookalike.errors import DeviceError
from lookalike.runtime import threads
from lookalike.search import routes
from lookalike.search.engine import Route, Tally, Trial
from lookalike.search.index import Index
from lookalike.search.metric import Metric, Norm

ENGINES = ("auto", "simd", "faiss", "torch")
DEVICES = ("auto", "cpu", "cuda")

# Work is counted in values: rows in range times features, summed over the queries.
_WORTH_AN_ENGINE = 30_000
_SCANS_BEFORE_PACKING = 3  # Packing the rows costs about as much as this many float64 scans.
_WORTH_A_GPU_PER_THREAD = 2_000_000
_WORTH_LOADING_TORCH_PER_THREAD = 200_000_000_000
_COOLDOWN_SECONDS = 60.0  # How long an engine that ran out of memory is passed over.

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
        self._failures: dict[Route | None, tuple[float, str]] = {}  # Until when, and why.
        self._lock = threading.Lock()
        self._work = 0

    def start(self) -> None:
        """Probe the device and compile the kernels now, rather than in the first search."""
        self._gpu_routes()
        for norm in Norm:
            _self_check(self._cpu, norm)

    def status(self) -> Status:
        best = next(iter(self._gpu_routes()), self._cpu)
        now = time.monotonic()
        reasons = [why for until, why in list(self._failures.values()) if until > now]
        return Status(best.engine, best.device, " ".join(reasons) or None)

    def route(
        self, work: int, features: int, rows: int, searched: int, trial: Trial | None = None
    ) -> Route | None:
        """The route for `work` rows in range, on an index that has had `searched` in all.

        None means that a plain float64 scan is quickest.
        """
        if not work:
            return None
        if self._engine == "auto" and self._device != "cuda":
            values = work * features
            if values < _WORTH_AN_ENGINE or searched <= _SCANS_BEFORE_PACKING * rows:
                return None
            self._work += values // threads.count()
            if values < _WORTH_A_GPU_PER_THREAD * threads.count() or (
                self._gpu is None and self._work < _WORTH_LOADING_TORCH_PER_THREAD
            ):
                return self._cpu
        return next(iter(self._gpu_routes()), self._cpu)

    def record(self, route: Route, tally: Tally) -> None:
        pass

    def step_down(self, route: Route, error: Exception) -> None:
        """Pass over a GPU route that failed: for a while if out of memory, otherwise for good."""
        if route is self._cpu:
            raise error
        seconds = _COOLDOWN_SECONDS if isinstance(error, MemoryError) else np.inf
        self._note(route, routes.explain(route, error), seconds)

    def _note(self, route: Route | None, reason: str, seconds: float, log: bool = True) -> None:
        if log and route not in self._failures:
            _log.warning(reason)
        self._failures[route] = time.monotonic() + seconds, reason

    def _gpu_routes(self) -> list[Route]:
        with self._lock:
            if self._gpu is None:
                self._gpu = self._probe()
        now = time.monotonic()
        return [route for route in self._gpu if self._failures.get(route, (0, ""))[0] <= now]

    def _probe(self) -> list[Route]:
        if self._device == "cpu" or self._engine in ("simd", "faiss"):
            choice = "device 'cpu'" if self._device == "cpu" else f"engine '{self._engine}'"
            self._note(None, f"The GPU is not used, as {choice} was chosen.", np.inf, log=False)
            return []
        working = []
        if missing := routes.missing_for_cuda():
            self._note(None, missing, np.inf, log=routes.has_driver())
        for route in [] if missing else routes.on_cuda():
            try:
                _self_check(route, Norm.L2)
                working.append(route)
            except Exception as error:
                self._note(route, routes.explain(route, error), np.inf)
        if self._device == "cuda" and not working:
            reasons = " ".join(why for _, why in self._failures.values())
            raise DeviceError(f"device 'cuda' cannot be used. {reasons}")
        return working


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


def _self_check(route: Route, norm: Norm) -> None:
    """Twice, as a kernel's first launch takes another path than the rest; and with enough
    neighbours that a device does the ranking too."""
    random = np.random.default_rng(0)
    rows, queries = random.standard_normal((5000, 16)), random.standard_normal((64, 16))
    metric, hi = (
        Metric("manhattan" if norm is Norm.L1 else "euclidean"),
        random.integers(5000, size=64),
    )
    expected = Index(rows, metric, Pinned(None)).search(queries, 200, hi=hi)
    index = Index(rows, metric, Pinned(route))
    for k in (10, 200):
        found = index.search(queries, k, hi=hi)
        wrong = (found.rows != expected.rows[:, :k]) | (
            found.distances != expected.distances[:, :k]
        )
        if wrong.any():
            raise DeviceError(f"the {route.engine} engine's self-check gave a wrong answer")


@functools.cache
def worker_backend() -> Backend:
    """A cluster worker's own, from its `LOOKALIKE_ENGINE` and `LOOKALIKE_DEVICE`."""
    engine, device = (os.environ.get(f"LOOKALIKE_{name}") for name in ("ENGINE", "DEVICE"))
    backend = Backend(engine or "auto", device or "auto")
    backend.start()
    return backend

"""What Prometheus reads at `/metrics`. No label holds a name or any other text of a client's."""

import functools
from collections.abc import Iterator
from http import HTTPMethod

from fastapi import Request, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

import lookalike
from lookalike.search.engine import Tally
from lookalike.server.routing import new_router
from lookalike.server.service import Service

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_METHODS = frozenset(HTTPMethod)
_SEARCH_COUNTERS = {
    "queries": "Queries that an engine searched.",
    "retries": "Queries searched again, as their candidates could not be proven enough.",
    "fallbacks": "Queries that the float64 scan answered after an engine.",
    "seconds": "Spent in an engine's searches.",
}

router = new_router("", "health")


class Metrics:
    def __init__(self, service: Service) -> None:
        self.in_flight = 0
        self._service = service
        self._registry = registry = CollectorRegistry()
        self._latency = Histogram(
            "lookalike_request_seconds",
            "From a request's arrival to the end of its reply.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._requests = Counter(
            "lookalike_requests", "Replies sent.", ["method", "route", "status"], registry=registry
        )
        self._series = functools.cache(self._new_series)  # `labels` costs more than counting does
        registry.register(self)
        ProcessCollector(registry=registry)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        latency, requests = self._series(method if method in _METHODS else "other", route, status)
        latency.observe(seconds)
        requests.inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """What is read when Prometheus asks, and so costs a request nothing."""
        service, status = self._service, self._service.backend.status()
        gauges = {
            "requests_in_flight": ("Requests under way, this one included.", self.in_flight),
            "cache_bytes": ("Held by cached versions, folds and indexes.", service.cache.nbytes),
            "cache_limit_bytes": ("The most that the cache keeps.", service.cache.limit),
            "memory_reserved_bytes": ("Held by large requests and jobs.", service.budget.reserved),
            "memory_budget_bytes": ("What they and the cache share.", service.budget.limit),
            "degraded": ("1 if /health lists a problem.", bool(service.store.problems())),
            "gpu_in_use": ("1 if large searches run on a GPU now.", status.device != "cpu"),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"lookalike_{name}", meaning, value)
        jobs = GaugeMetricFamily("lookalike_jobs", "Jobs that have not ended.", labels=["state"])
        states = service.jobs.live_states()
        for state in ("queued", "running"):
            jobs.add_metric([state], states.count(state))
        yield jobs
        yield from _search_counters(service.backend.totals())
        about = {"version": lookalike.__version__, "engine": status.engine, "device": status.device}
        yield InfoMetricFamily("lookalike", "What serves large searches now.", about)

    def _new_series(self, method: str, route: str, status: int) -> tuple[Histogram, Counter]:
        return self._latency.labels(method, route), self._requests.labels(method, route, status)


def _search_counters(totals: dict[tuple[str, str], Tally]) -> Iterator[Metric]:
    for name, meaning in _SEARCH_COUNTERS.items():
        counter = CounterMetricFamily(
            f"lookalike_search_{name}", meaning, labels=["engine", "device"]
        )
        for served, total in totals.items():
            counter.add_metric(served, getattr(total, name))
        yield counter


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """Latency by route, the job queue, the cache and the device, in Prometheus's text format."""
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

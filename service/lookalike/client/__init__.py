"""The SDK. Each resource's operations are in a file of their own, and serve both clients."""

import asyncio
import os
import time
from typing import Any, Self, TypeVar

import httpx

from lookalike.client import datasets as _datasets
from lookalike.client import jobs as _jobs
from lookalike.client import models as _models
from lookalike.client import peers as _peers
from lookalike.client import predictions
from lookalike.client.calls import Call, Options, Steps, operation, send
from lookalike.errors import InvalidInputError
from lookalike.frames import Output
from lookalike.specs.replies import Health

__all__ = ["AsyncClient", "Client"]

T = TypeVar("T")

_DEFAULT_URL = "http://127.0.0.1:8000"
_NEVER_BY_PROXY = ("all://127.0.0.1", "all://localhost", "all://[::1]")


class _BaseClient:
    """Every operation, each a plain generator in the module of its resource."""

    upload = operation(_datasets.upload)
    append = operation(_datasets.append)
    delete_rows = operation(_datasets.delete_rows)
    clear_cells = operation(_datasets.clear_cells)
    rows = operation(_datasets.rows)
    dataset = operation(_datasets.dataset)
    suggestion = operation(_datasets.suggestion)
    datasets = operation(_datasets.datasets)
    delete_dataset = operation(_datasets.delete_dataset)

    fit = operation(_models.fit)
    refit = operation(_models.refit)
    model = operation(_models.model)
    models = operation(_models.models)
    versions = operation(_models.versions)
    delete_model = operation(_models.delete_model)
    delete_version = operation(_models.delete_version)
    prune = operation(_models.prune)

    predict = operation(predictions.predict)
    neighbors = operation(predictions.neighbors)
    analogues = operation(predictions.analogues)

    peers = operation(_peers.peers)
    peer_neighbors = operation(_peers.peer_neighbors)
    peer_covariance = operation(_peers.peer_covariance)
    peer_summary = operation(_peers.peer_summary)

    backtest = operation(_jobs.backtest)
    peer_study = operation(_jobs.peer_study)
    start_backtest = operation(_jobs.start_backtest)
    start_peer_study = operation(_jobs.start_peer_study)
    wait = operation(_jobs.wait)
    job = operation(_jobs.job)
    jobs = operation(_jobs.jobs)
    cancel_job = operation(_jobs.cancel_job)
    delete_job = operation(_jobs.delete_job)

    @operation
    def health(self: Options) -> Steps[Health]:
        """The engine and the device, and why the GPU is not in use if it is not."""
        reply = yield from send(Call("GET", "/health"))
        return Health.model_validate_json(reply.content)

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        output: Output = "polars",
        timeout: float | None = 600.0,
        piece_bytes: int = 32 * 2**20,
        **httpx_options: Any,
    ) -> None:
        """`url` and `api_key` default to `LOOKALIKE_URL` and `LOOKALIKE_API_KEY`.

        A result is the kind of table that its call was given, or else `output`. A table or
        file of more than `piece_bytes` is sent in pieces.
        """
        url = url or os.environ.get("LOOKALIKE_URL") or _DEFAULT_URL
        key = (api_key or os.environ.get("LOOKALIKE_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidInputError("The API key is not printable ASCII; copy it again.")
        headers = httpx.Headers(httpx_options.pop("headers", None))
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if piece_bytes < 1:
            raise InvalidInputError(f"piece_bytes={piece_bytes} is too few; give at least 1.")
        self.output, self.piece_bytes = output, piece_bytes
        self._open(
            base_url=url if "://" in url else f"http://{url}",
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=10.0),
            **{"mounts": dict.fromkeys(_NEVER_BY_PROXY), **httpx_options},
        )

    def _open(self, **options: Any) -> None:
        raise NotImplementedError


class Client(_BaseClient):
    """Talks to a server. One client may be shared between threads.

    >>> client = Client("http://127.0.0.1:8000")
    >>> client.upload("spx", bars, time="Date")
    >>> client.fit("spx", dataset="spx", states={"price": "Close"}, horizon=21, k=50)
    >>> client.predict("spx", as_of="2008-10-01")
    """

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def _drive(self, steps: Steps[T]) -> T:
        outcome = None
        try:
            while True:
                outcome = self._take(steps.send(outcome))
        except StopIteration as finished:
            result: T = finished.value
            return result

    def _take(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            return time.sleep(step)
        try:
            return self._http.send(_request(self._http, step))
        except httpx.TransportError as error:
            return error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """`Client` for asyncio: the same methods, awaited."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def _drive_async(self, steps: Steps[T]) -> T:
        outcome = None
        try:
            while True:
                outcome = await self._take(steps.send(outcome))
        except StopIteration as finished:
            result: T = finished.value
            return result

    async def _take(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            return await asyncio.sleep(step)
        try:
            return await self._http.send(_request(self._http, step))
        except httpx.TransportError as error:
            return error

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _request(http: httpx.Client | httpx.AsyncClient, call: Call) -> httpx.Request:
    return http.build_request(
        call.method,
        call.path,
        params=call.params or None,
        content=call.content,
        headers=call.headers,
    )

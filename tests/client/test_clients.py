import asyncio
import inspect
import subprocess
import sys

import httpx
import pytest

from lookalike import AsyncClient, Client
from lookalike.client import calls
from lookalike.errors import (
    AuthenticationError,
    BusyError,
    InvalidInputError,
    LookalikeError,
    NotFoundError,
    UnreachableError,
)
from tests.server.live import PLAIN_HTTP, in_thread

ROWS = [{"x": 0, "y": 2}, {"x": 2, "y": 4}, {"x": 10, "y": 100}]


def test_the_async_client_does_everything_awaited(server):
    async def life():
        async with AsyncClient(server.url, **PLAIN_HTTP) as client:
            assert inspect.iscoroutinefunction(client.predict)
            await client.upload("a", ROWS)
            await client.fit("a", features=["x"], target="y", k=2)
            await client.refit("a", k=1)
            asked = [client.predict("a", [[1]], version=version) for version in (1, 2)]
            assert [rows[0]["prediction"] for rows in await asyncio.gather(*asked)] == [3, 2]
            assert (await client.model("a", version=1)).spec.k == 2
            await client.delete_version("a", 2)
            assert await client.versions("a") == await client.models() == [await client.model("a")]
            assert await client.datasets() == [await client.dataset("a")]
            await client.delete_dataset("a")
            await client.delete_model("a")
            with pytest.raises(NotFoundError, match="no model 'a'"):
                await client.predict("a", [[1]])

    asyncio.run(life())


def test_the_url_and_the_key_come_from_variables(tmp_path, monkeypatch):
    with in_thread(tmp_path, api_key="main") as live:
        monkeypatch.setenv("LOOKALIKE_URL", live.url)
        with Client(**PLAIN_HTTP) as client, pytest.raises(AuthenticationError, match="api_key"):
            client.models()
        monkeypatch.setenv("LOOKALIKE_API_KEY", "main")
        with Client(**PLAIN_HTTP) as client:
            assert client.models() == []


def failing(outcome, monkeypatch):
    """A client whose every request ends like this, and the list of its attempts."""
    monkeypatch.setattr(calls, "_WAITS", (0.0, 0.0))
    attempts = []

    def handle(request):
        attempts.append(request)
        if isinstance(outcome, httpx.Response):
            return outcome
        raise outcome("cut")

    return Client(transport=httpx.MockTransport(handle), mounts=None), attempts


BUSY = httpx.Response(
    503,
    json={"title": "Service Unavailable", "status": 503, "detail": "Busy.", "code": "BusyError"},
    headers={"Content-Type": "application/problem+json"},
)


@pytest.mark.parametrize(
    ("outcome", "error", "predictions", "appends"),
    [
        (httpx.ConnectError, UnreachableError, 3, 3),
        (httpx.ReadError, UnreachableError, 3, 1),
        (httpx.ReadTimeout, UnreachableError, 1, 1),
        (BUSY, BusyError, 3, 3),
        (httpx.Response(502, text="<html>"), LookalikeError, 1, 1),
    ],
)
def test_only_what_is_safe_is_sent_again(monkeypatch, outcome, error, predictions, appends):
    client, attempts = failing(outcome, monkeypatch)
    with pytest.raises(error):
        client.predict("a")
    assert len(attempts) == predictions
    with pytest.raises(error):
        client.append("a", ROWS)
    assert len(attempts) == predictions + appends


@pytest.mark.parametrize("name", ["", "..", "a/versions/1"])
def test_a_name_cannot_reach_another_route(monkeypatch, name):
    client, attempts = failing(httpx.ConnectError, monkeypatch)
    with pytest.raises(InvalidInputError, match="cannot be a name"):
        client.delete_model(name)
    assert attempts == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import lookalike.cli", {"numpy", "polars", "pydantic", "httpx", "numba", "fastapi"}),
        ("from lookalike import AsyncClient", {"numba", "faiss", "torch", "fastapi", "pandas"}),
    ],
)
def test_imports_stay_light(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "lookalike" in loaded
    assert not loaded & unwanted

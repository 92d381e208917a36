"""Fixtures import the server when they run: the search tests need only array libraries."""

import os

import pytest


@pytest.fixture(autouse=True)
def _no_server_variables(monkeypatch):
    """A developer's own key, URL or data directory must not reach a test."""
    for name in list(os.environ):
        if name.startswith("LOOKALIKE_") and name != "LOOKALIKE_THREADS":
            monkeypatch.delenv(name)


@pytest.fixture
def server(tmp_path):
    """A real server on loopback, with `url`, a raw `http` client and an SDK `client`."""
    from tests.server.live import in_thread

    with in_thread(tmp_path / "data") as live:
        yield live

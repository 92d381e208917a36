"""Work that nobody waits for stops, and gives back its thread and its memory."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from lookalike import forecast
from lookalike.errors import StorageError
from lookalike.server import costs, streaming
from tests.runtime.live import until
from tests.server.live import in_thread

PREDICT = "/v1/models/m/predict"
ENDLESS = json.dumps({"queries": [[1]] * 20_000}).encode()


@pytest.fixture
def live(tmp_path):
    with in_thread(tmp_path, stall_seconds=0.5, max_requests=12) as live:
        live.client.upload("m", b"x,y\n0,2\n2,4\n10,100\n")
        live.client.fit("m", features=["x"], target="y", k=2)
        yield live


@pytest.fixture
def chunks(monkeypatch):
    """Makes a large request go a query at a time, for minutes. Lists those that were answered."""
    answer, answered = forecast.Prepared.answer, []

    def slow(self, part=slice(None)):
        if len(self) > 1:
            answered.append(id(self))
            time.sleep(0.01)
        return answer(self, part)

    monkeypatch.setattr(forecast.Prepared, "answer", slow)
    monkeypatch.setattr(costs, "_CHUNK_BYTES", 1)
    return answered


@contextmanager
def sending(live, body, length=None):
    with socket.create_connection(("127.0.0.1", httpx.URL(live.url).port), timeout=30) as client:
        head = (
            f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}"
        )
        client.sendall(f"{head}\r\n\r\n".encode() + body)
        yield client


def is_idle(live):
    return "\nlookalike_requests_in_flight 1.0" in live.http.get("/metrics").text


@pytest.mark.parametrize("whole_bytes", [2**20, 100], ids=["before the reply", "during it"])
def test_large_requests_take_turns_and_stop_on_a_disconnect(live, chunks, monkeypatch, whole_bytes):
    monkeypatch.setattr(streaming, "_WHOLE_BYTES", whole_bytes)
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(sending(live, ENDLESS))
        until(lambda: len(set(chunks)) == 8, seconds=30)
        assert live.client.predict("m", [[1]])[0]["prediction"] == 3
    until(lambda: is_idle(live), seconds=30)
    assert live.service.budget.reserved == 0


def test_a_shutdown_stops_a_prediction_and_says_so(live, chunks):
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(live.http.post, PREDICT, content=ENDLESS)
        until(lambda: chunks, seconds=30)
        live.service.stop()
        assert (reply.result().status_code, "stopping" in reply.result().text) == (503, True)
    assert live.client.refit("m").version == 2


def test_stalled_bodies_time_out_and_make_way(live):
    with ExitStack() as stack:
        clients = [stack.enter_context(sending(live, b"{", length=9)) for _ in range(12)]
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 408"}
        assert len(live.client.predict("m", [[1]])) == 1


def test_a_client_that_stops_reading_is_dropped(live):
    with sending(live, json.dumps({"queries": [[1]] * 150_000}).encode()) as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        until(lambda: is_idle(live), seconds=30)


def test_a_failure_in_mid_reply_cannot_pass_for_its_end(live, monkeypatch):
    answer = forecast.Prepared.answer

    def failing(self, part):
        if part.start:
            raise StorageError("Gone.")
        return answer(self, part)

    monkeypatch.setattr(forecast.Prepared, "answer", failing)
    monkeypatch.setattr(costs, "_CHUNK_BYTES", 10**5)
    assert live.http.post(PREDICT, content=ENDLESS).status_code == 507
    monkeypatch.setattr(streaming, "_WHOLE_BYTES", 100)
    with pytest.raises(httpx.RemoteProtocolError):
        live.http.post(PREDICT, content=ENDLESS)

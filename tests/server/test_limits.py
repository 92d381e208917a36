import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lookalike.errors import TooLargeError
from tests.server.live import in_thread

LARGE = b"x\n" + b"1234.5\n" * 300_000


def test_large_bodies_take_turns_and_small_ones_never_wait(tmp_path, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    with in_thread(tmp_path, max_in_flight_bytes=1000) as live, ThreadPoolExecutor(1) as pool:
        create = live.service.store.datasets.create

        def slow(name, *rest):
            if name == "first":
                entered.set()
                release.wait(30)
            return create(name, *rest)

        monkeypatch.setattr(live.service.store.datasets, "create", slow)
        first = pool.submit(live.client.upload, "first", LARGE)
        entered.wait(30)
        bodies = (LARGE, iter([LARGE]), b"x\n1\n")
        replies = [live.http.put("/v1/datasets/a", content=body) for body in bodies]
        release.set()
        assert [reply.status_code for reply in replies] == [503, 503, 200]
        assert "LOOKALIKE_MAX_IN_FLIGHT_BYTES" in replies[0].json()["detail"]
        assert first.result().rows == live.client.upload("b", LARGE).rows == 300_000


def test_queries_times_k_is_limited_and_more_tightly_when_listed(tmp_path):
    with in_thread(tmp_path, max_neighbors=8, max_listed=4) as live:
        client = live.client
        client.upload("a", b"x,y\n0,2\n2,4\n10,100\n")
        client.fit("a", features=["x"], target="y", k=2)
        assert len(client.predict("a", [[1]] * 4)) == len(client.neighbors("a", [[1]] * 2)) == 4
        with pytest.raises(TooLargeError, match="LOOKALIKE_MAX_NEIGHBORS"):
            client.predict("a", {"x": [1, 2, 3]}, k=3)
        with pytest.raises(TooLargeError, match="LOOKALIKE_MAX_LISTED"):
            client.neighbors("a", [[1]] * 3)

"""Real server processes, stopped politely and not. For a long run: KILLS=100 pytest -k killed."""

import os
import random
import threading

import pytest

from lookalike import Client
from lookalike.client import calls
from lookalike.errors import UnreachableError
from tests.server.live import PLAIN_HTTP, in_process

BATCH = 3


def batch(number):
    return [{"x": number * BATCH + at, "y": number} for at in range(BATCH)]


def test_acknowledged_writes_survive_being_killed_and_others_are_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_WAITS", ())
    chance, batches, version = random.Random(0), 1, 1
    for life in range(int(os.environ.get("KILLS", "2")) + 1):
        with in_process(tmp_path) as (process, client):
            if life == 0:
                client.upload("d", batch(0))
                client.fit("d", features=["x"], target="y", k=1, scaler="none")
            rows, model = client.rows("d"), client.model("d")
            assert rows.height in (batches * BATCH, (batches + 1) * BATCH)
            assert rows["x"].to_list() == list(range(rows.height))
            assert model.version in (version, version + 1)
            assert client.predict("d", [[1e7]])[0]["prediction"] == model.revision - 1
            batches, version = rows.height // BATCH, model.version
            threading.Timer(chance.uniform(0.05, 0.6), process.kill).start()
            try:
                while True:
                    client.append("d", batch(batches))
                    batches += 1
                    if chance.random() < 0.2:
                        version = client.refit("d").version
            except UnreachableError:
                process.wait()
    assert batches > 1


def test_sigterm_lets_a_request_under_way_finish(tmp_path):
    with in_process(tmp_path, "--demo") as (process, client):
        [forecast] = client.predict("demo", as_of="2008-10-01").to_dicts()
        assert forecast["quantile_0.1"] < forecast["quantile_0.9"]

        def slowly():
            yield b"x,y\n"
            with Client(str(client._http.base_url), **PLAIN_HTTP) as other:
                other.health()  # by now the server has seen the first request begin
            process.terminate()
            with pytest.raises(Exception, match="timed out"):
                process.wait(0.5)
            yield b"1,2\n"

        assert client._http.put("/v1/datasets/late", content=slowly()).json()["rows"] == 1
        assert process.wait(30) == 0
        assert "/v1/models/demo/predict" in process.stdout.read()

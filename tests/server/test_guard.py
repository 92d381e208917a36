import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lookalike.errors import InvalidInputError
from lookalike.server.settings import Settings
from tests.server.live import in_thread

CSV = "x,y\n0,2\n2,4\n10,100\n"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_without_a_key_only_loopback_hosts_and_the_own_origin_are_served(server):
    def status(**headers):
        return server.http.get("/v1/datasets", headers=headers).status_code

    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"):
        assert status(Host=host) == 200
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", "["):
        assert status(Host=host) == 403
    assert status(Origin=server.url) == 200
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert status(Origin=origin) == 403


def test_with_a_key_only_health_is_open(tmp_path):
    with in_thread(tmp_path, api_key="main") as live:
        assert live.http.get("/health").status_code == 200
        for path in ("/v1/datasets", "/openapi.json", "/nowhere"):
            for headers in ({}, bearer("mai"), bearer("main2"), {"Authorization": "main"}):
                reply = live.http.get(path, headers=headers)
                assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert live.http.get("/v1/datasets", headers={**bearer("main"), "Host": "a.b"}).json() == []


def test_the_read_key_predicts_and_reads_but_no_route_lets_it_write(tmp_path):
    with in_thread(tmp_path, api_key="main", read_key="look") as live:
        live.client.upload("a", CSV.encode())
        live.client.fit("a", features=["x"], target="y", k=2)
        live.http.headers.update(bearer("look"))
        reply = live.http.post("/v1/models/a/predict", json={"queries": [[1]]})
        assert reply.json()["results"][0]["prediction"] == 3
        refused = set()
        for path, operations in live.http.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                url = path.replace("{name}", "a").replace("{version}", "1")
                allowed = method == "get" or operation.get("x-read-only", False)
                assert (live.http.request(method, url).status_code != 403) == allowed
                refused |= set() if allowed else {operation["operationId"]}
        assert refused >= {"upload", "append", "fit", "refit", "delete_dataset", "delete_model"}
        assert refused >= {"backtest", "peer_study", "delete_job", "send_piece"}


@pytest.mark.parametrize("settings", [{"host": "0.0.0.0"}, {"read_key": "look"}])
def test_a_key_is_made_and_kept_private_when_one_is_needed(tmp_path, settings):
    file = tmp_path / "api-key"
    with in_thread(tmp_path, **settings) as live:
        assert live.http.get("/v1/models").status_code == 401
    key = file.read_text().strip()
    assert (len(key) >= 32, stat.S_IMODE(file.stat().st_mode)) == (True, 0o600)
    with in_thread(tmp_path, **settings) as live:
        assert live.http.get("/v1/models", headers=bearer(key)).status_code == 200


def test_a_bad_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("LOOKALIKE_API_KEY", "two words")
    with pytest.raises(InvalidInputError, match="LOOKALIKE_API_KEY") as caught:
        Settings.load()
    assert "two words" not in str(caught.value)


def test_limits_refuse_with_a_problem_that_names_the_setting(tmp_path):
    with in_thread(tmp_path, max_body_bytes=100, max_json_bytes=20, max_columns=2) as live:
        for content in (b"x" * 101, iter([b"x" * 60] * 2)):
            reply = live.http.put("/v1/datasets/a", content=content)
            assert reply.status_code == 413
            assert "LOOKALIKE_MAX_BODY_BYTES" in reply.json()["detail"]
        reply = live.http.post("/v1/models/a/predict", content=b" " * 21)
        assert "LOOKALIKE_MAX_JSON_BYTES" in reply.json()["detail"]
        assert live.http.put("/v1/datasets/a", content="a,b,c\n1,2,3\n").status_code == 413
        assert live.client.datasets() == []


def test_a_full_queue_answers_503_and_health_still_answers(tmp_path, monkeypatch):
    entered, release = threading.Event(), threading.Event()

    def slow():
        entered.set()
        release.wait(30)
        return []

    with in_thread(tmp_path, max_requests=1) as live, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(live.service.store.datasets, "all", slow)
        first = pool.submit(live.client.datasets)
        entered.wait(30)
        busy, health = live.http.get("/v1/models"), live.http.get("/health")
        release.set()
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
        assert (health.status_code, first.result()) == (200, [])

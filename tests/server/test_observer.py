import json
import logging
import re
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lookalike import backtest
from lookalike.search import routes
from lookalike.search.engine import Tally
from lookalike.server import logs
from tests.bars import STATES, bars
from tests.server.live import in_thread

PREDICT = "/v1/models/{name}/predict"


def scrape(live):
    families = text_string_to_metric_families(live.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    (found,) = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
    return found.value


def lines(caplog):
    written = [logs.JsonLines().format(r) for r in caplog.records if r.name.startswith("lookalike")]
    assert not any("\n" in line for line in written)
    return [json.loads(line) for line in written]


def fitted(live, name):
    live.client.upload(name, bars(), time="Date")
    live.client.fit(name, **STATES)


def test_requests_are_counted_by_route_and_never_by_name(server):
    fitted(server, "private")
    for name in ("private", "private", "private-too"):
        server.http.post(f"/v1/models/{name}/predict", json={})
    server.http.get("/private/path")
    server.http.request("PROPFIND", "/v1/models")
    samples = scrape(server)
    assert value(samples, "lookalike_requests_total", route=PREDICT, status="200") == 2
    assert value(samples, "lookalike_requests_total", route=PREDICT, status="404") == 1
    assert value(samples, "lookalike_requests_total", route="none", method="GET") == 1
    assert value(samples, "lookalike_requests_total", method="other") == 1
    assert value(samples, "lookalike_request_seconds_count", route=PREDICT) == 3
    assert value(samples, "lookalike_request_seconds_sum", route=PREDICT) > 0
    assert value(samples, "lookalike_cache_bytes") == server.service.cache.nbytes > 0
    assert value(samples, "lookalike_requests_in_flight") == 1
    assert value(samples, "lookalike_info", device=server.service.backend.status().device) == 1
    assert "private" not in str(samples)


def test_the_queue_is_counted(server, monkeypatch):
    fitted(server, "m")
    begun, released, run = threading.Event(), threading.Event(), backtest.run

    def held(*arguments):
        begun.set()
        released.wait()
        return run(*arguments)

    monkeypatch.setattr(backtest, "run", held)
    try:
        for _ in range(3):
            server.http.post("/v1/models/m/backtests", json={}).raise_for_status()
        begun.wait()
        samples = scrape(server)
    finally:
        released.set()
    assert [value(samples, "lookalike_jobs", state=s) for s in ("running", "queued")] == [1, 2]


def test_metrics_need_a_key_and_no_key_is_logged(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "lookalike")
    with in_thread(tmp_path, api_key="secret-1", read_key="secret-2") as live:
        replies = [
            live.http.get("/metrics", headers={"Authorization": f"Bearer secret-{number}"})
            for number in (1, 2, 3)
        ]
        replies.append(live.http.get("/metrics?key=secret-1"))
    assert [reply.status_code for reply in replies] == [200, 200, 401, 401]
    logged = {line["request_id"]: line["status"] for line in lines(caplog) if "status" in line}
    assert logged == {reply.headers["x-request-id"]: reply.status_code for reply in replies}
    assert "secret" not in str(lines(caplog))


def test_only_a_plain_request_id_is_kept(server):
    def answered(given):
        return server.http.get("/health", headers={"X-Request-ID": given}).headers["x-request-id"]

    assert answered("trace-1.a_B") == "trace-1.a_B"
    made = [answered(given) for given in (b"", b'a" b', b"<b>", b"\xe9", b"a" * 129)]
    assert all(re.fullmatch("[0-9a-f]{16}", one) for one in made)
    assert len(set(made)) == len(made)


@pytest.mark.parametrize(("level", "statuses"), [("WARNING", [500]), ("INFO", [404, 500])])
def test_a_fault_is_logged_under_the_id_of_its_reply(
    tmp_path, caplog, monkeypatch, level, statuses
):
    caplog.set_level(level, "lookalike")
    with in_thread(tmp_path, device="cpu") as live:
        live.http.get("/health")
        live.http.get("/a%0Ab")
        monkeypatch.setattr(live.service.jobs, "all", lambda: 1 / 0)
        reply = live.http.get("/v1/jobs")
    logged = lines(caplog)
    assert [line["status"] for line in logged] == statuses
    assert reply.status_code == 500
    assert logged[-1]["request_id"] == reply.headers["x-request-id"]
    assert logged[-1]["level"] == "error"
    assert "ZeroDivisionError" in logged[-1]["traceback"]
    assert "ZeroDivisionError" not in reply.text


def test_the_engines_retries_are_counted(server):
    server.service.backend.record(routes.on_cpu("simd"), Tally(queries=5, retries=2, fallbacks=1))
    counted = 'lookalike_search_retries_total{device="cpu",engine="simd"} 2.0'
    assert counted in server.http.get("/metrics").text

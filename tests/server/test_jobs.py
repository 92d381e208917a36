import io
import threading
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import Model, backtest, peers
from lookalike.errors import ConflictError, LookalikeError, NotFoundError, StorageError
from lookalike.peers.demo import SPEC, synthetic_panel
from lookalike.runtime.runner import LocalRunner, Shared
from lookalike.store.backup import back_up
from tests.bars import STATES, bars
from tests.server.live import in_process, in_thread


def fit(client):
    client.upload("b", bars(), time="Date")
    client.fit("b", **STATES)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def gate(monkeypatch):
    """Until it is set, a backtest goes on taking empty chunks."""
    opened, real = threading.Event(), backtest.run

    def slow(fitted, request, runner):
        for _ in runner.map(lambda *_: opened.wait(0.005), Shared(None, None), range(20_000)):
            if opened.is_set():
                return real(fitted, request, LocalRunner())
        raise TimeoutError

    monkeypatch.setattr(backtest, "run", slow)
    return opened


def test_a_job_serves_its_result_rows_and_report(server):
    fit(server.client)
    reply = server.http.post("/v1/models/b/backtests")
    assert (reply.status_code, reply.json()["state"]) == (202, "queued")
    path, done = f"/v1/jobs/{reply.json()['id']}", server.client.wait(reply.json()["id"])
    job = server.http.get(path).json()
    assert (job["state"], job["progress"], job["model"], job["version"]) == ("done", 1, "b", 1)
    assert job["result"]["rows"] == len(server.http.get(f"{path}/rows").json()) == len(done.rows)
    page = server.http.get(f"{path}/rows?offset=2&limit=3", headers={"Accept": "text/csv"})
    predictions = pl.read_csv(io.BytesIO(page.content))["prediction"]
    assert predictions.equals(done.rows["prediction"][2:5])
    report = server.http.get(f"{path}/report")
    assert report.text == done.report()
    assert report.headers["content-security-policy"].startswith("sandbox")
    assert [one["id"] for one in server.http.get("/v1/jobs").json()] == [job["id"]]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("models/b/backtests", {"start": "2030-01-01"}, 422),
        ("models/b/backtests", {"grid": {"features": [["nothing"]]}}, 422),
        ("models/b/backtests", {"grid": {"k": [100_000]}}, 422),
        ("models/b/backtests", {"grid": {"k": [1, 2], "weights": ["uniform", "distance"]}}, 413),
        ("models/b/backtests?version=2", {}, 404),
        ("datasets/b/peer-studies", SPEC, 422),
        ("datasets/c/peer-studies", SPEC, 404),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_queued(tmp_path, path, body, status):
    with in_thread(tmp_path, max_candidates=3) as live:
        fit(live.client)
        assert live.http.post(f"/v1/{path}", json=body).status_code == status
        assert live.client.jobs() == []


def test_the_queue_is_bounded_and_delete_cancels_before_it_removes(tmp_path, gate):
    with in_thread(tmp_path, max_jobs=2) as live:
        client = live.client
        fit(client)
        first, second = (client.start_backtest("b").id for _ in range(2))
        until(lambda: client.job(first).progress > 0)
        assert [job.state for job in client.jobs()] == ["running", "queued"]
        busy = live.http.post("/v1/models/b/backtests")
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
        assert client.predict("b").height == 1
        assert live.http.get(f"/v1/jobs/{first}/rows").status_code == 409
        for job in (second, first):
            assert live.http.delete(f"/v1/jobs/{job}").status_code == 204
            with pytest.raises(ConflictError, match="cancelled"):
                client.wait(job)
        third = client.start_backtest("b").id
        until(lambda: client.job(third).state == "running")
        gate.set()
        client.wait(third)
        client.cancel_job(third)
        assert [job.state for job in client.jobs()] == ["cancelled", "cancelled", "done"]
        live.http.delete(f"/v1/jobs/{first}")
        client.delete_job(third)
        assert [job.id for job in client.jobs()] == [second]
        with pytest.raises(NotFoundError, match="no job"):
            client.job(third)
    assert len(list((tmp_path / "files").iterdir())) == 1


def test_waiting_jobs_keep_their_data_and_then_give_its_space_back(server, gate):
    client, panel = server.client, synthetic_panel(30, 90)
    fit(client)
    client.upload("p", panel, time="time", entity="entity")
    study = client.peer_study("p", **SPEC)
    jobs = [client.start_backtest("b"), client.start_backtest("b")]
    jobs.append(client.start_peer_study("p", **SPEC))
    client.delete_model("b")
    client.delete_dataset("b")
    client.upload("p", panel.head(50), time="time", entity="entity", replace=True)
    client.delete_dataset("p")
    gate.set()
    assert client.wait(jobs[2].id).result == study.result
    expected = Model(**STATES).fit(bars(), time="Date").backtest().frame
    assert_frame_equal(client.wait(jobs[1].id).frame, expected)
    for job in client.jobs():
        client.delete_job(job.id)
    assert list(server.service.store.database.files.iterdir()) == []


def test_results_outlive_a_restart_and_a_backup_and_other_jobs_say_so(tmp_path, gate):
    with in_thread(tmp_path / "data") as live:
        fit(live.client)
        gate.set()
        before = live.client.backtest("b")
        gate.clear()
        running, _ = (live.client.start_backtest("b").id for _ in range(2))
        until(lambda: live.client.job(running).state == "running")
        back_up(tmp_path / "data", tmp_path / "copy")
    for directory in ("data", "copy"):
        with in_thread(tmp_path / directory) as live:
            done, *others = live.client.jobs()
            after = live.client.wait(done.id)
            assert after.result == before.result
            assert_frame_equal(after.rows, before.rows)
            assert [job.state for job in others] == ["failed", "failed"]
            for job in others:
                with pytest.raises(LookalikeError, match="interrupted"):
                    live.client.wait(job.id)


@pytest.mark.parametrize(("stop", "status"), [("terminate", 0), ("kill", -9)])
def test_a_signal_interrupts_a_long_job(tmp_path, stop, status):
    with in_process(tmp_path) as (process, client):
        client.upload("b", bars(50_000), time="Date")
        client.fit("b", **STATES)
        job = client.start_backtest("b", grid={"k": list(range(2_001, 2_020))}).id
        until(lambda: client.job(job).state == "running")
        getattr(process, stop)()
        assert process.wait(120) == status
    with in_thread(tmp_path) as live:
        assert "interrupted" in live.client.job(job).error.detail


def test_a_fault_fails_one_job_and_the_next_still_runs(server, monkeypatch):
    fit(server.client)
    server.client.upload("p", synthetic_panel(30, 90), time="time", entity="entity")
    monkeypatch.setattr(peers, "study", lambda *_: 1 / 0)
    with pytest.raises(LookalikeError, match="log has the details"):
        server.client.peer_study("p", **SPEC)
    assert server.client.backtest("b").result.rows > 0


def test_a_full_disk_fails_a_job_and_says_why(server, gate, monkeypatch):
    def full(*_):
        raise StorageError("No space left on device.")

    fit(server.client)
    job = server.client.start_backtest("b").id
    monkeypatch.setattr(server.service.store.jobs, "end", full)
    gate.set()
    with pytest.raises(StorageError, match="No space"):
        server.client.wait(job)


def test_damaged_rows_are_a_clear_error_and_the_scores_are_still_served(server):
    fit(server.client)
    files = server.service.store.database.files
    others = set(files.iterdir())
    rows = server.client.backtest("b").result.rows
    [file], [job] = set(files.iterdir()) - others, server.client.jobs()
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(StorageError, match=r"damaged.*start it again"):
        server.client.wait(job.id)
    assert server.client.job(job.id).result.rows == rows

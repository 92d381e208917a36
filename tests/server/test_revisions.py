"""Corrections and joins make or hold revisions, and leave earlier versions alone."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.errors import ConflictError, NotFoundError
from lookalike.specs.backtests import BacktestRequest
from tests.server.live import in_thread

SPEC = {"dataset": "d", "target": "y", "horizon": 1, "target_timing": "forward", "k": 5}


def rows(*names, seed=0):
    values = np.random.default_rng(seed).random((200, len(names)))
    return pl.DataFrame(values, names).with_columns(t=np.arange(200).astype("datetime64[D]"))


def nearest(client, version):
    return [one["row"] for one in client.neighbors("m", [[0.5]], version=version)]


def test_corrections_survive_a_restart_and_leave_old_versions_alone(tmp_path):
    with in_thread(tmp_path) as live:
        client = live.client
        client.upload("d", rows("x", "y"), time="t")
        client.fit("m", **SPEC, features=["x"])
        before, expected = client.neighbors("m", [[0.5]]), client.rows("d")

        def correct(route, **body):
            reply = live.http.post(f"/v1/datasets/d/{route}", json=body).json()
            return reply["revision"], reply["deleted"], reply["cleared"]

        assert correct("rows/delete", end="1970-01-10") == (2, 10, 0)
        assert correct("cells/clear", row=[0, 1], columns="x") == (3, 0, 2)
        assert correct("cells/clear", row=0, columns="x") == (3, 0, 0)
        added = rows("z")[10:].write_csv()
        reply = live.http.post("/v1/datasets/d/rows?add_columns=true", content=added)
        assert reply.json()["revision"] == 4
        client.append("d", [{"t": "1971-01-01", "x": 1, "y": 2, "z": 3}])
        with pytest.raises(ConflictError, match="has no time"):
            client.upload("d", rows("x", "y"), replace=True)
    expected = expected[10:].with_columns(z=rows("z")["z"][10:])
    expected[[0, 1], "x"] = None
    with in_thread(tmp_path) as live:
        assert_frame_equal(live.client.rows("d")[:-1], expected)
        assert live.client.neighbors("m", [[0.5]]) == before


def test_a_version_keeps_what_it_joined_and_a_refit_takes_the_newest(tmp_path):
    with in_thread(tmp_path) as live:
        client = live.client
        client.upload("d", rows("x", "y"), time="t")
        client.upload("macro", rows("rate", seed=1), time="t")
        first = client.fit("m", **SPEC, features=["rate"], joins=[{"dataset": "macro"}])
        client.upload("macro", rows("rate", seed=2), time="t", replace=True)
        assert (first.joined, client.refit("m").joined) == ({"macro": 1}, {"macro": 2})
        answers = [nearest(client, number) for number in (1, 2)]
        assert answers[0] != answers[1]
        client.delete_dataset("macro")
        with pytest.raises(NotFoundError, match="macro"):
            client.refit("m")
    with in_thread(tmp_path) as live:
        client = live.client
        for number, answer in enumerate(answers, 1):
            assert nearest(client, number) == answer
        job = client.start_backtest("m", start="1970-03-01")
        client.delete_model("m")
        client.wait(job.id)
        [listed] = client.jobs()
        assert (listed.state, listed.joined) == ("done", {"macro": 2})
        assert listed.request == BacktestRequest(start="1970-03-01")
        assert len(list(live.service.store.database.files.iterdir())) == 2  # d, and the job's rows


def test_a_stale_version_gives_no_forecast_unless_it_is_named(server):
    client, bars = server.client, rows("x", "y")
    client.upload("d", bars[:100], time="t")
    client.fit("m", **SPEC, features=["x"])
    client.append("d", bars[100:])

    def forecast(**asked):
        reply = server.http.post("/v1/models/m/predict", json={"as_of": "1970-07-01", **asked})
        [result] = reply.json()["results"]
        return result["prediction"] is not None, "refit" in (result["reason"] or "")

    assert forecast() == (False, True)
    assert forecast(version=1) == forecast(as_of="1970-03-01") == (True, False)
    client.refit("m")
    assert forecast() == (True, False)
    assert client.refit("m", cutoff="1970-05-05T09:30").cutoff.day == 4


def test_dated_queries_are_answered_as_of_their_times_unless_live(server):
    bars = rows("x", "y")
    server.client.upload("d", bars, time="t")
    server.client.fit("m", **SPEC, features=["x"])
    for as_of, finds_itself in ((None, False), ("live", True)):
        found = server.client.neighbors("m", bars[150:160], as_of=as_of)
        assert (found["distance"].min() == 0) == finds_itself

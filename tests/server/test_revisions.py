"""Corrections and joins make or hold revisions, and leave earlier versions alone."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.errors import ConflictError
from tests.server.live import in_thread

SPEC = {"dataset": "d", "target": "y", "horizon": 1, "target_timing": "forward", "k": 5}


def rows(*names, seed=0):
    values = np.random.default_rng(seed).random((200, len(names)))
    return pl.DataFrame(values, names).with_columns(t=np.arange(200).astype("datetime64[D]"))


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

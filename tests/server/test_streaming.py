"""A reply that is sent in chunks holds what it holds when sent whole."""

import io
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import tables
from lookalike.peers.demo import SPEC, synthetic_panel
from lookalike.server import costs, streaming

READERS = {tables.ARROW: pl.read_ipc_stream, tables.PARQUET: pl.read_parquet}
MODEL = {"dataset": "p", "features": ["size", "value"], "horizon": 1, "target_timing": "trailing"}


def test_every_large_reply_in_every_format(server, monkeypatch):
    panel = synthetic_panel(20, 40).with_columns(
        pl.when(pl.col("return") > 0).then(pl.lit("=up\n")).otherwise(pl.lit("é")).alias('a,"b\n')
    )
    client = server.client
    classes = client.upload("p", panel, time="time", entity="entity").columns[-1].name
    client.fit("m", **MODEL, target="return")
    client.fit("c", **MODEL, target=classes, k=5)
    job = client.start_backtest("c").id
    client.wait(job)
    dates = ["1990-01-01"] * 9 + ["2002-06-30", "2003-01-31"] * 20  # no answer in the first chunks
    queries = {"queries": np.random.default_rng(0).random((49, 2)).tolist(), "as_of": dates}
    requests = [("GET", "/v1/datasets/p/rows", None), ("GET", f"/v1/jobs/{job}/rows", None)]
    requests += [
        ("POST", f"/v1/models/{model}/{route}", body)
        for model in "mc"
        for route in ("predict", "neighbors")
        for body in (queries, {})
    ]
    requests = [(*request, kind) for request in requests for kind in tables.MEDIA_TYPES]
    peers = SPEC | {"k": 3, "window": 24, "covariance": True}
    requests.append(("POST", "/v1/datasets/p/peers", peers, tables.JSON))

    def send(method, path, body, kind):
        return server.http.request(method, path, json=body, headers={"Accept": kind})

    whole = [send(*request).raise_for_status() for request in requests]
    assert np.shape(json.loads(whole[-1].content)["covariance"])[0] > 10
    monkeypatch.setattr(streaming, "_WHOLE_BYTES", 1000)
    monkeypatch.setattr(streaming, "_SLICE_BYTES", 2000)
    monkeypatch.setattr(costs, "_SMALL_WORK", 0)
    monkeypatch.setattr(costs, "_CHUNK_BYTES", 40_000)
    for request, expected in zip(requests, whole, strict=True):
        found = send(*request)
        assert found.headers["transfer-encoding"] == "chunked"
        assert found.headers.get("lookalike-version") == expected.headers.get("lookalike-version")
        if read := READERS.get(request[-1]):
            assert_frame_equal(read(io.BytesIO(found.content)), read(io.BytesIO(expected.content)))
        else:
            assert found.content == expected.content


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_matrix_is_a_list_of_rows_with_null_for_nan(size):
    values = np.where(np.eye(size), np.nan, 0.1)
    expected = [[None if i == j else 0.1 for j in range(size)] for i in range(size)]
    assert json.loads(b"".join(streaming.matrix(values))) == expected

"""Backtests and peers give the same results in process and through either client."""

import asyncio
from dataclasses import replace

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import AsyncClient, Model, Peers
from lookalike.errors import InvalidInputError
from lookalike.peers.demo import SPEC, synthetic_panel
from tests.bars import STATES, bars
from tests.server.live import PLAIN_HTTP, in_thread

PANEL, KEYS = synthetic_panel(40, 100), {"time": "time", "entity": "entity"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("data")) as live:
        live.client.upload("b", bars().with_columns(flat=1.0), time="Date")
        live.client.upload("p", PANEL, **KEYS)
        yield live


@pytest.mark.parametrize(
    ("changes", "fields"),
    [
        ({}, {}),
        ({}, {"start": pd.Timestamp("2016-01-01"), "grid": {"k": [3, 9], "scaler": ["robust"]}}),
        ({"target": "forward_direction"}, {"end": "2016-06-01"}),
        ({"target": "flat", "target_timing": "forward"}, {}),
        ({}, {"start": "2016-01-01", "end": "2016-01-01"}),
    ],
)
def test_backtests_match(live, changes, fields):
    spec, shares = {"dataset": "b", **STATES, **changes}, []
    live.client.fit("b", **spec)
    local = Model(**spec).fit(bars().with_columns(flat=1.0), time="Date").backtest(**fields)
    remote = live.client.backtest("b", progress=shares.append, **fields)
    assert remote.result.model_dump() == local.result.model_dump()
    assert_frame_equal(remote.rows, local.rows)
    assert (repr(remote), remote.report()) == (repr(local), local.report())
    assert (shares, shares[-1]) == (sorted(shares), 1)


def test_results_are_the_kind_of_table_that_was_given_and_save_their_report(tmp_path):
    results = Model(**STATES).fit(bars().to_pandas(), time="Date").backtest()
    assert isinstance(results.rows, pd.DataFrame)
    assert results.report(tmp_path / "a.html") == (tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(InvalidInputError, match="cannot be written"):
        results.report(tmp_path)


@pytest.mark.parametrize(
    "fields",
    [{}, {"entities": PANEL["entity"].to_numpy()[[-1, -3]]}, {"as_of": "2000-02"}],
)
@pytest.mark.parametrize(
    ("there", "here"), [("peers", "estimates"), ("peer_neighbors", "neighbors")]
)
def test_peers_match(live, there, here, fields):
    local = Peers(**SPEC, k=5).fit(PANEL, **KEYS)
    remote = getattr(live.client, there)("p", **SPEC, k=5, **fields)
    assert_frame_equal(remote, getattr(local, here)(**fields), check_exact=True)


def test_covariances_and_summaries_match(live):
    local = Peers(**SPEC).fit(PANEL, **KEYS)
    remote = live.client.peer_covariance("p", **SPEC, estimator="blend")
    assert_frame_equal(remote, local.covariance(estimator="blend"), check_exact=True)
    assert live.client.peer_summary("p", **SPEC) == local.summary()


def test_studies_match_through_the_async_client(live):
    async def study():
        async with AsyncClient(live.url, **PLAIN_HTTP) as client:
            return await client.peer_study("p", **SPEC, k=[5, 3], step=6)

    local, remote = Peers(**SPEC).fit(PANEL, **KEYS).study(k=[5, 3], step=6), asyncio.run(study())
    assert remote.result.model_dump() == local.result.model_dump()
    assert_frame_equal(remote.rows, local.rows)
    assert (repr(remote), remote.report()) == (repr(local), replace(local, dataset="p").report())


def test_what_only_the_work_finds_is_raised_as_in_process(live):
    empty = PANEL.with_columns(pl.lit(None, pl.Float64).alias("return"))
    live.client.upload("empty", empty, **KEYS)
    with pytest.raises(InvalidInputError, match="Nothing could be scored") as local:
        Peers(**SPEC).fit(empty, **KEYS).study()
    with pytest.raises(InvalidInputError) as remote:
        live.client.peer_study("empty", **SPEC)
    assert str(remote.value) == str(local.value)

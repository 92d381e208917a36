import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import rankdata

from lookalike import peers
from lookalike.features.ranks import rank_in_place
from lookalike.peers import demo
from lookalike.runtime import threads
from lookalike.runtime.runner import CancelledError, LocalRunner
from lookalike.search import Backend
from tests.peers.panels import at, study, untidy

DEFAULTS = {"window": None, "min_periods": 5}


@pytest.mark.parametrize("timing", ["trailing", "forward"])
@pytest.mark.parametrize("scaler", ["rank", "standard"])
def test_cutting_off_the_future_changes_no_estimate(timing, scaler):
    frame = untidy(4)
    spec = {"returns_timing": timing, "scaler": scaler, "lags": {"size": 1}, "covariance": True}
    for time in frame["time"].unique().sort()[3::5]:
        known = frame.filter(pl.col("time") <= time)
        if timing == "forward":
            known = known.with_columns(pl.when(pl.col("time") < time).then("return"))
        assert (
            at(known, **spec, **DEFAULTS).json() == at(frame, as_of=time, **spec, **DEFAULTS).json()
        )


def test_a_studys_estimates_are_those_of_each_date():
    frame, shared = untidy(6), ["entity", "mean", "volatility", "own_mean", "own_volatility"]
    rows = study(frame, own_weight=0.25).rows
    assert rows["time"].n_unique() == 6
    for (time,), part in rows.group_by("time"):
        alone = at(frame.filter(pl.col("time") <= time.date()), own_weight=0.25).frame
        assert_frame_equal(part[shared], alone.drop_nulls("mean")[shared], check_exact=True)


@pytest.mark.parametrize("estimator", ["peer", "blend", "sample", "ledoit_wolf"])
def test_covariance_is_positive_semi_definite_with_gaps(estimator):
    for seed in range(25):
        random = np.random.default_rng(seed)
        spec = {
            "k": int(random.integers(1, 6)),
            "window": int(random.integers(2, 30)),
            "min_periods": 2,
            "own_weight": float(random.choice([0, 0.4, 1])),
        }
        matrix = at(untidy(seed), covariance=True, estimator=estimator, **spec).covariance
        known = ~np.isnan(matrix.diagonal())
        matrix = matrix[known][:, known]
        assert len(matrix) > 10
        assert (matrix == matrix.T).all()
        assert np.linalg.eigvalsh(matrix)[0] > -1e-12 * matrix.max()


def test_a_list_of_k_gives_what_each_k_gives_alone():
    frame = untidy(7)
    together = study(frame, k=[3, 9, 1], within="sector")
    for scores in together.result.by_k:
        assert scores.r2_os == study(frame, k=scores.k, within="sector").result.r2_os
    assert together.result.r2_os == together.result.by_k[0].r2_os
    assert_frame_equal(together.rows, study(frame, within="sector").rows, check_exact=True)


def test_row_order_engine_and_threads_change_nothing(monkeypatch):
    frame = untidy(8, entities=400, months=14)
    expected, scores = at(frame, within="sector").json(), study(frame).result
    assert at(frame.sort("entity"), within="sector").json() == expected
    assert at(frame, Backend("faiss"), within="sector").json() == expected
    monkeypatch.setattr(threads, "count", lambda: 1)
    assert study(frame.sort("time", "entity")).result == scores


def test_equal_rank_gaps_tie_exactly_on_any_features():
    order = np.random.default_rng(0).permutation
    columns = {name: order(47) for name in ("size", "value", "leverage")}
    frame = pl.DataFrame({"entity": [f"{n:02}" for n in range(47)], **columns})
    frame = frame.join(pl.DataFrame({"time": ["2001", "2002"], "return": [0.1, 0.2]}), how="cross")
    found = at(frame.with_columns(pl.col("time") + "-01-01"), k=46, min_periods=2).frame
    points = np.column_stack(list(columns.values()))
    for point, near in zip(points, found["peers"], strict=True):
        squares = np.square(points - point).sum(axis=1)
        assert [int(peer["entity"]) for peer in near] == list(np.argsort(squares, stable=True)[1:])
        assert near.struct["distance"].n_unique() == len(set(squares)) - 1


def test_an_entity_is_never_its_own_peer_among_duplicates():
    found = at(untidy().with_columns(size=1.0), features=["size"]).frame
    seasoned = found.drop_nulls("own_mean")["entity"].to_list()
    for name, near in found.select("entity", "peers").rows():
        assert near == [{"entity": one, "distance": 0} for one in seasoned if one != name][:3]


@pytest.mark.parametrize("count", [1, 2, 255, 256, 3000])
def test_standings_part_values_that_differ_in_their_last_bit(count):
    random = np.random.default_rng(count)
    crowded = 1 + random.integers(40, size=count) * 2.0**-52
    awkward = random.choice([0.0, -0.0, 5e-324, -5e-324, 1e150, -1, np.nan, -np.nan], count)
    values = np.array([crowded, -crowded, awkward, random.normal(size=count), [np.nan] * count])
    sizes = (~np.isnan(values)).sum(axis=1)
    ranks = rankdata(values, axis=1, nan_policy="omit") - 0.5
    expected = np.where(np.isnan(values), sizes[:, None] / 2, ranks)
    assert rank_in_place(values).tolist() == sizes.tolist()
    assert (values == expected).all()


def test_peers_recover_the_synthetic_structure_and_find_none_in_noise():
    frame, spec = (
        peers.synthetic_panel(),
        demo.SPEC | {"window": None, "min_periods": None, "k": 10},
    )
    found = at(frame, **spec).frame.join(frame.filter(pl.col("time") == pl.max("time")), "entity")
    errors = found.drop_nulls("own_mean").select(pl.col("mean", "own_mean") - pl.col("true_mean"))
    assert errors["mean"].abs().mean() < 0.7 * errors["own_mean"].abs().mean()

    spec |= {"step": None, "horizon": None}
    assert study(frame, **spec).result.p_value["mean"]["grand_mean"] < 0.05
    noise = frame.with_columns(pl.col("return").shuffle(0))
    result = study(noise, **spec).result
    assert result.r2_os["mean"]["grand_mean"] < 0
    assert not result.verdict.skill
    assert "peers lost to the grand mean" in result.verdict.findings[0]


def test_a_study_reports_progress_stops_when_told_and_runs_from_pickles():
    class Elsewhere:
        def map(self, function, shared, chunks):
            function, rebuild, chunks = pickle.loads(
                pickle.dumps((function, shared.rebuild, chunks))
            )
            value = rebuild()
            return (pickle.loads(pickle.dumps(function(value, chunk))) for chunk in chunks)

    frame, shares = untidy(), []
    expected = study(frame, LocalRunner(shares.append), step=1).result
    assert shares[-1] == 1
    assert study(frame, Elsewhere(), step=1).result == expected
    with pytest.raises(CancelledError):
        study(frame, LocalRunner(cancelled=lambda: True))

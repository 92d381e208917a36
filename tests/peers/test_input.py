from datetime import date

import numpy as np
import polars as pl
import pytest

from lookalike import peers, tables
from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.peers.periods import per_year
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.peers import PeersReply, PeersRequest, PeerStudyRequest, PeerStudyResult
from lookalike.specs.validation import parse
from tests.peers.panels import BACKEND, SPEC, at, study, table, untidy

FRAME = untidy()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"returns_timing": None}, "Give `returns_timing`: 'trailing' if"),
        ({"features": ["sise"]}, "did you mean 'size'"),
        ({"features": ["size", "Size"]}, "listed twice"),
        ({"features": ["entity"]}, "must be a number"),
        ({"returns": "time"}, "must be a number"),
        ({"features": ["return"], "returns_timing": "forward"}, "look ahead"),
        ({"within": "return", "returns_timing": "forward"}, "look ahead"),
        ({"lags": {"return": 1}}, "not a feature"),
        ({"feature_weights": [1]}, "a weight for each"),
        ({"matrix": [[1]]}, "3 by 3"),
        ({"metric": "matrix"}, "go together"),
        ({"min_periods": 9}, "the window holds 8"),
        ({"end": "1990-01-01"}, "before the first period, 2000-01-31"),
        ({"start": "2002-01-01"}, "No date from"),
        ({"window": 100}, "The data has 30 periods"),
        ({"k": [3, 40]}, "k=40 needs 41 entities"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(fields, said):
    with pytest.raises(InvalidInputError, match=said):
        peers.check(table(FRAME), parse(PeerStudyRequest, SPEC | fields))


@pytest.mark.parametrize(
    ("frame", "fields", "said"),
    [
        (FRAME, {"as_of": "1999-12"}, "before the first period"),
        (FRAME, {"entities": ["IBM"]}, "no row for 'IBM' at 2002-06-30"),
        (FRAME, {"entities": ["SYN0001"] * 2}, "repeats 'SYN0001'"),
        (pl.concat([FRAME, FRAME[:1].with_columns(size=9.0)]), {}, FRAME["entity"][0]),
        (FRAME.with_columns(size=1e200), {}, "'size' holds 1e"),
    ],
)
def test_a_bad_question_is_explained(frame, fields, said):
    with pytest.raises(InvalidInputError, match=said):
        at(frame, **fields)


def test_a_table_without_entities_is_no_panel():
    single = tables.from_frame(FRAME.unique("time"), ReadOptions(time="time"))
    with pytest.raises(InvalidInputError, match="need a panel"):
        peers.at(single, parse(PeersRequest, SPEC), BACKEND)


@pytest.mark.parametrize(
    "limit", ["answers.MAX_IN_A_MATRIX", "answers.MAX_LISTED", "panel.MAX_RETURNS"]
)
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(f"lookalike.peers.{limit}", 10)
    with pytest.raises(TooLargeError, match=" 10 "):
        at(FRAME, covariance=True)


@pytest.mark.parametrize("fields", [{"k": 1_000_000}, {"as_of": "2000-01"}, {"within": "entity"}])
@pytest.mark.parametrize("timing", ["trailing", "forward"])
def test_too_small_a_cross_section_gets_reasons(fields, timing):
    reply = PeersReply.model_validate_json(
        at(FRAME, covariance=True, returns_timing=timing, **fields).json()
    )
    assert reply.coverage.too_few_peers == reply.coverage.entities == len(reply.results)
    assert all(one.mean is None and not one.peers for one in reply.results)
    assert all("lower k" in one.reason for one in reply.results)
    assert reply.covariance == [[None] * len(reply.results)] * len(reply.results)


def test_every_row_of_a_study_is_accounted_for():
    done = study(untidy(1), within="sector", k=10)
    counts, rows = done.result.coverage, done.rows
    assert min(counts.no_group, counts.too_few_peers, counts.short_history, counts.no_outcome) > 0
    assert counts.entities == counts.estimated + counts.no_group + counts.too_few_peers
    assert counts.estimated == counts.scored + counts.short_history + counts.no_outcome
    assert (counts.estimated, counts.short_history) == (rows.height, rows["own_mean"].null_count())
    scored = rows.drop_nulls(["own_mean", "realized_mean"])
    assert counts.partial_outcome == (scored["realized_periods"] < 4).sum()
    errors = scored.select((pl.col("mean", "grand_mean") - pl.col("realized_mean")) ** 2).sum()
    assert done.result.relative_mse["mean"]["grand_mean"] == pytest.approx(
        np.divide(*errors.row(0))
    )


def test_a_study_that_scores_nothing_says_why():
    with pytest.raises(InvalidInputError, match=r"Nothing could be scored.*fewer than k=3"):
        study(FRAME, within="entity")


def test_infinity_is_missing():
    infinite = FRAME.with_columns(pl.col("size", "return").fill_null(float("inf")))
    assert at(infinite).json() == at(FRAME).json()


@pytest.mark.parametrize(
    ("change", "fields"),
    [
        (pl.lit(0.0), {}),
        (pl.lit(0.01), {}),
        (pl.col("return").mean().over("time"), {}),
        (pl.when(pl.col("entity") > "SYN0015").then("return").otherwise(0.0), {"k": 1}),
        (pl.col("return") * 1e6, {"own_weight": 1, "returns_unit": "fraction"}),
        (pl.col("return"), {"window": 2, "min_periods": 2, "horizon": 1}),
    ],
    ids=str,
)
def test_degenerate_returns_leave_no_nan_in_a_result(change, fields):
    result = study(FRAME.with_columns(change.alias("return")), **fields).result
    assert PeerStudyResult.model_validate_json(result.model_dump_json()) == result
    assert all(one.leverage < 1000 for one in result.portfolios)


def test_quarters_make_the_defaults_a_years_and_five_years_worth():
    frame = peers.synthetic_panel(40, 120).filter(pl.col("time").dt.month() % 3 == 0)
    result = study(frame, window=None, min_periods=None, step=None, horizon=None).result
    assert (result.window, result.min_periods, result.step, result.horizon) == (20, 10, 4, 4)
    assert (result.start.date(), result.end.date()) == (date(2005, 3, 31), date(2008, 3, 31))


@pytest.mark.parametrize(
    ("every", "weekend", "periods"),
    [("1y", 7, 1), ("1mo", 7, 12), ("1w", 7, 52), ("1d", 5, 252), ("1d", 7, 365), ("1h", 7, 8766)],
)
def test_periods_in_a_year(every, weekend, periods):
    times = pl.datetime_range(date(1965, 1, 1), date(1972, 1, 1), every, eager=True)
    assert per_year(times.filter(times.dt.weekday() <= weekend).dt.epoch().to_numpy()) == periods


def test_a_change_of_frequency_needs_a_given_window():
    frame = peers.synthetic_panel(20, 200)
    frame = frame.filter((pl.col("time").dt.month() % 3 == 0) | (pl.col("time").dt.year() > 2007))
    with pytest.raises(InvalidInputError, match="give `window`"):
        study(frame, window=None, start="2005-01-01")


def test_one_return_makes_no_own_estimate_even_if_min_periods_is_one():
    one, two = (at(FRAME, min_periods=least) for least in (1, 2))
    assert one.frame.equals(two.frame)
    assert one.summary.min_periods == 2

"""Panels whose entities do not share their times, and returns in percent."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.errors import InvalidInputError
from tests.peers.panels import at, study, untidy

FRAME = untidy().with_columns(pl.col("time").dt.date())
LAST = FRAME["time"].max()


def earlier(days):
    return FRAME.with_columns(pl.col("time") - pl.duration(days=days))


def test_returns_in_percent_give_the_same_estimates():
    percent = FRAME.with_columns(pl.col("return") * 100)
    assert at(percent).summary.returns_unit == "percent"
    assert_frame_equal(at(percent).frame, at(FRAME).frame)
    assert_frame_equal(study(percent).frame, study(FRAME).frame)
    assert at(percent, returns_unit="fraction").frame["volatility"].min() > 1


def test_a_code_for_a_missing_return_is_refused():
    with pytest.raises(InvalidInputError, match="holds -99 on 2002-06-30"):
        at(FRAME.with_columns(pl.when(time=LAST).then(-99).otherwise("return").alias("return")))


def test_a_market_that_closes_its_month_early_stays_in_the_cross_section():
    ragged = earlier(2 * pl.col("entity").str.ends_with("3").cast(pl.Int8))
    assert_frame_equal(at(ragged).frame, at(FRAME).frame)
    assert_frame_equal(*(study(one, start="2001").frame for one in (ragged, FRAME)))
    assert at(ragged, max_age="0s").frame.height < at(FRAME).frame.height


def test_one_early_row_makes_no_period():
    early = FRAME.filter(time=LAST).head(1).with_columns(time=date(2002, 7, 31))
    assert_frame_equal(at(pl.concat([FRAME, early])).frame, at(FRAME).frame)


@pytest.mark.parametrize("timing", ["trailing", "forward"])
def test_entities_with_dates_of_their_own_are_aligned_on_the_calendar(timing):
    ragged = earlier(pl.col("entity").rank("dense") % 25)
    for as_of in ("2001-09-30", "2002-01-15"):
        found, aligned = (at(one, as_of=as_of, returns_timing=timing) for one in (ragged, FRAME))
        assert (found.summary.time, found.summary.periods_per_year) == (aligned.summary.time, 12)
        assert set(aligned.frame["entity"]) <= set(found.frame["entity"])
        both = aligned.frame.join(found.frame, on="entity").drop_nulls("own_mean")
        if timing == "trailing":
            np.testing.assert_array_equal(both["own_mean"], both["own_mean_right"])
        past = ragged.filter(pl.col("time") <= date.fromisoformat(as_of))
        assert_frame_equal(at(past, as_of=as_of, returns_timing=timing).frame, found.frame)


def test_a_month_stamped_on_its_first_day_is_known_when_it_ends():
    firsts = FRAME.with_columns(pl.col("time").dt.month_start())
    months = [at(firsts, as_of=time).summary.time.month for time in ("2001-05-02", "2001-05")]
    assert months == [4, 5]

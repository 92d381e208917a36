from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError

from lookalike.specs.times import Moment, Span, from_micros, to_micros
from lookalike.tables.spans import shift
from tests.tables.samples import utc


@pytest.mark.parametrize("text", ["30d", "15m", "4h", "1w", "1mo", "1y", "10s", "1mo2d", "0s"])
def test_a_span_serialises_to_its_text(text):
    spans = TypeAdapter(Span)
    assert spans.dump_python(spans.validate_python(text)) == text


@pytest.mark.parametrize("value", ["", "30", 30, "-1d", "1.5h", "1M", "99999y", None])
def test_other_text_is_no_span(value):
    with pytest.raises(ValidationError):
        TypeAdapter(Span).validate_python(value)


@pytest.mark.parametrize(
    "value",
    [
        *("1871-08-31", "18710831", "187108", 187108, "1871-08", "1871-08-30T19:00-05:00"),
        *(date(1871, 8, 31), datetime(1871, 8, 31), pd.Timestamp("1871-08-31")),
        *(np.datetime64("1871-08-31", unit) for unit in ("M", "D", "s", "ns")),
    ],
)
def test_moments(value):
    moment = TypeAdapter(Moment).validate_python(value)
    assert moment == utc(1871, 8, 31) == from_micros(to_micros(moment))
    assert to_micros(moment) == np.datetime64("1871-08-31", "us").astype(int)


@pytest.mark.parametrize("value", ["01/02/2020", "199513", 2001010112, pd.NaT, None, 1.5])
def test_other_values_are_no_moment(value):
    with pytest.raises(ValidationError, match="is not a time"):
        TypeAdapter(Moment).validate_python(value)


@pytest.mark.parametrize(("months", "sign"), [(1, 1), (1, -1), (12, 1), (7, -1)])
def test_shift_matches_pandas_but_keeps_month_ends(months, sign):
    times = pd.date_range("1899-11-01 09:30", "1904-04-01", unit="us")
    moved = times + pd.DateOffset(months=sign * months)
    moved = moved.where(~times.is_month_end, moved + pd.offsets.MonthEnd(0))
    expected = moved + sign * timedelta(microseconds=5)
    assert np.array_equal(shift(times.asi8, Span(months, 5), sign), expected.asi8)

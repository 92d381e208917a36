"""Ranks in cross-sections whose rows outlive their own time."""

import numpy as np
import pytest

from lookalike.features import sections
from lookalike.features.sections import RankedSections
from tests.naive import share_below


@pytest.mark.parametrize("longest", [None, 2, 9, 500])
@pytest.mark.parametrize("clock", [1, 12, 400])
def test_a_rank_is_among_the_rows_live_at_the_latest_stored_time(longest, clock, monkeypatch):
    monkeypatch.setattr(sections, "_SWEPT_AT_ONCE", 16)
    rng = np.random.default_rng(clock)
    values = np.where(rng.random((150, 3)) < [0, 0.2, 0.95], np.nan, rng.integers(0, 20, (150, 3)))
    times = rng.integers(0, clock, 100)
    until = times + rng.integers(1, longest or 2, 100)
    ranked = RankedSections.of(values[:100], times, until if longest else None)
    as_of = np.r_[times, rng.integers(times.min(), clock + 5, 50)]
    latest = [times[times <= time].max() for time in as_of]
    live = [values[:100][(times <= time) & (time < until)] for time in latest]
    expected = [share_below(*pair) for pair in zip(values, live, strict=True)]
    np.testing.assert_equal(ranked.rank(values, as_of), expected)
    np.testing.assert_equal(ranked.rank(values[-1:], as_of[-1:]), expected[-1:])
    assert ranked.rank(values[:0], as_of[:0]).shape == (0, 3)

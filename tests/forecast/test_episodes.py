"""Distinct episodes: those shown of a forecast, and those that `episodes` makes it from."""

import numpy as np
import pytest

from lookalike.forecast.episodes import nearest_episodes
from lookalike.specs.times import DAY, to_micros
from tests.forecast.cases import day, fit


def line(step, count=400, entities="a"):
    rows = [(day(step * bar), entity, bar) for bar in range(count) for entity in entities]
    return [{"time": time, "entity": entity, "x": bar, "y": bar} for time, entity, bar in rows]


@pytest.mark.parametrize(
    ("step", "horizon", "length"), [(1, 1, 21), (1, 63, 63), (1, "40d", 40), (30, 1, 365)]
)
def test_a_shown_episode_is_a_label_or_21_bars_up_to_a_year(step, horizon, length):
    fitted = fit(line(step, entities="abc"), horizon=horizon, target_timing="forward")
    offsets = np.array([0, 0, 1, 1 - length, -length, length - 1, length, 3 * length, 2 * length])
    times = to_micros(day(200 * step)) + DAY * offsets
    assert nearest_episodes(fitted, times, 10).tolist() == [0, 4, 6, 7, 8]
    assert nearest_episodes(fitted, times, 2).tolist() == [0, 4]
    assert nearest_episodes(fitted, times[:0], 2).tolist() == []


def test_untimed_rows_are_all_distinct():
    fitted = fit({"x": range(5), "y": range(5)})
    assert nearest_episodes(fitted, np.zeros(5, int), 3).tolist() == [0, 1, 2]

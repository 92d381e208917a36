"""Distinct episodes: those shown of a forecast, and those that `episodes` makes it from."""

import numpy as np
import pytest

from lookalike.forecast import spacing
from lookalike.forecast.episodes import nearest_episodes
from lookalike.specs.times import DAY, to_micros
from tests import naive
from tests.forecast.cases import FEATURES, FORWARD, day, fit, neighbors, panel, predict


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


def greedy(rows, span, query_time, k):
    chosen = []
    for row in sorted(rows, key=lambda state: state["distance"]):
        pairs = [sorted([row["time"], other["time"]]) for other in chosen]
        if all(
            naive.add(first, span) <= last for first, last in [(row["time"], query_time), *pairs]
        ):
            chosen.append(row)
    return [row["row"] for row in chosen[:k]] if len(chosen) >= k else []


@pytest.mark.parametrize("seed", range(12))
def test_episodes_are_the_nearest_rows_that_are_earlier_and_apart(seed):
    rng = np.random.default_rng(seed)
    rows, span, k = panel(rng), ["1d", "6d", "11d", "1mo"][seed % 4], [5, 4, 3, 2][seed % 4]
    spec = {"features": FEATURES, "target": "y", "k": k, "label_time": "end", "missing": "drop"}
    spec |= [{}, {"window": "50d"}, {"embargo": "3d"}][seed % 3]
    fitted, states = fit(rows, episodes=span, **spec), naive.states(rows, spec)
    queries, newest = rng.normal(0, [1, 10, 0.1], (8, 3)), max(row["time"] for row in rows)
    for as_of in (None, [day(number) for number in rng.integers(15, 110, 8)]):
        found = neighbors(fitted, queries, as_of)
        for query, time, near in zip(queries, as_of or [None] * 8, found, strict=True):
            candidates = naive.candidates(states, spec, query, time)[1]
            assert [n["row"] for n in near] == greedy(candidates, span, time or newest, k)


def test_a_panel_with_no_time_left_is_not_read_to_its_end(monkeypatch):
    rng, widths, search = np.random.default_rng(0), [], spacing.search
    rows = [row | {"x": rng.normal()} for row in line(1, 100, list(map(str, range(100))))]
    monkeypatch.setattr(spacing, "search", lambda *given: widths.append(given[2]) or search(*given))
    (result,) = predict(fit(rows, k=5, episodes="30d", **FORWARD), [[0]])
    assert "needs 5 episodes" in result["reason"]
    assert max(widths) < len(rows) / 10

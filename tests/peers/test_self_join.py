import numpy as np
import pytest

from lookalike.search import Index, Metric
from lookalike.search.backend import Pinned
from lookalike.search.cpu import self_join
from tests.peers.panels import BACKEND, at, study, untidy

ROWS, EXTRA, WIDTH = 2021, 50, 24


def points(kind):
    random = np.random.default_rng(0)
    values = random.standard_normal((ROWS + EXTRA, WIDTH))
    if kind == "ties":
        return (values > 0) * 1.0
    if kind == "duplicates":
        return values[random.integers(150, size=len(values))]
    if kind == "outliers":
        return values * np.exp(3 * random.standard_normal((len(values), 1))) + 1e6
    if kind == "a tight cluster":
        values[::2] = 1 + 1e-4 * values[::2]
    return values


@pytest.fixture
def proposals(monkeypatch):
    made, propose = [], self_join._propose
    monkeypatch.setattr(
        self_join, "_propose", lambda *given: made.append(propose(*given)) or made[-1]
    )
    return made


@pytest.mark.parametrize(
    ("kind", "k"),
    [
        ("plain", 2),
        ("plain", 40),
        ("ties", 11),
        ("duplicates", 11),
        ("outliers", 11),
        ("a tight cluster", 11),
    ],
)
def test_it_finds_what_a_float64_scan_finds(kind, k, proposals):
    queries, scales = points(kind), np.linspace(0, 2, WIDTH)[None]
    found, expected = (
        Index(queries[:ROWS], Metric(), router).search(queries, k, scales=scales)
        for router in (self_join.SelfJoin(BACKEND, len(queries), k), Pinned(None))
    )
    assert (found.rows == expected.rows).all()
    assert (found.distances == expected.distances).all()
    [proposal] = proposals
    if kind == "plain":
        assert (proposal.rows[:, :k] == expected.rows).all(axis=1).mean() > 0.98


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
def test_a_study_with_new_listings_gets_each_dates_own_answer(metric, proposals, monkeypatch):
    monkeypatch.setattr(self_join, "_MIN_ROWS", 1)
    monkeypatch.setattr(self_join, "_MIN_FEATURES", 1)
    frame = untidy(entities=600, months=13)
    rows = study(frame, metric=metric).rows
    assert len(proposals) == 1
    assert rows["own_mean"].has_nulls()
    assert rows["mean"].equals(at(frame, metric=metric, as_of=rows["time"][0]).frame["mean"])

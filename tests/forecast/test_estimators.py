"""Estimators on plain arrays, and the tables that a spec's names are looked up in."""

from typing import get_args

import numpy as np
import pytest

from lookalike.features.metrics import METRICS
from lookalike.features.scalers import SCALERS
from lookalike.forecast import estimators
from lookalike.forecast.estimators import ESTIMATORS, WeightedNeighbors
from lookalike.specs.distance import MetricName, Scaler
from lookalike.specs.models import Aggregation
from lookalike.stats.comparison import standing


def neighbors(targets, weights):
    positions = np.tile(np.arange(len(targets)), (len(weights), 1))
    rows, queries = np.zeros((len(targets), 1)), np.zeros((len(weights), 1))
    return WeightedNeighbors(positions, np.array(weights, float), np.array(targets), rows, queries)


def test_means_medians_and_deviations_are_the_textbooks():
    near = neighbors([2.0, 4.0, 100.0], [[1, 1, 0], [1, 1, 1], [0, 0, 0]])
    np.testing.assert_allclose(ESTIMATORS["mean"](near), [3, 106 / 3, np.nan])
    np.testing.assert_equal(ESTIMATORS["median"](near), [2, 4, np.nan])
    np.testing.assert_allclose(estimators.deviations(near), [1, np.std([2, 4, 100]), np.nan])


def test_the_nearest_of_tied_classes_wins():
    votes = estimators.vote(neighbors([2.0, 0.0, 0.0], [[1, 1, 0], [1, 1, 1]]), 3)
    assert (votes.winners.tolist(), votes.ties.tolist()) == ([2, 0], [True, False])
    np.testing.assert_allclose(votes.by_class(3), [[0.5, 0, 0.5], [2 / 3, 0, 1 / 3]])


@pytest.mark.parametrize(
    ("table", "names"), [(ESTIMATORS, Aggregation), (METRICS, MetricName), (SCALERS, Scaler)]
)
def test_a_table_has_exactly_the_names_that_a_spec_allows(table, names):
    assert set(table) == set(get_args(names))


@pytest.mark.parametrize(
    ("r2", "p_value", "expected"),
    [
        (0.0003, 0.01, "win"),
        (0.0003, 0.3, "tie"),
        (-0.0003, 0.01, "tie"),
        (0.02, None, "lead"),
        (-0.02, 0.9, "loss"),
        (None, None, "tie"),
    ],
)
def test_one_rule_says_who_won(r2, p_value, expected):
    assert standing(r2, p_value) == expected

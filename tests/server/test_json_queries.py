"""A body that is parsed in blocks reads as it does whole, or fails as it does whole."""

import json
import random

import numpy as np
import pytest

from lookalike.errors import InvalidInputError
from lookalike.server import json_queries
from lookalike.specs.predictions import PredictRequest
from lookalike.specs.validation import parse


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(json_queries, "_BLOCK", 24)


def document(chance):
    def cell():
        return chance.choice([1, -2.5e-3, None, True] * 30 + ["x", "]", "},{", [1], {"a": 1}])

    def query(arrays):
        return [cell(), cell()] if arrays else {"a": cell(), "é": cell()}

    arrays = chance.random() < 0.5
    queries = [query(arrays != (chance.random() < 0.01)) for _ in range(chance.randrange(12))]
    fields = [("queries", queries), ("k", 3), ("as_of", ["2020-01-02"] * len(queries))]
    chance.shuffle(fields)
    text = json.dumps(dict(fields), indent=chance.choice([None, 1]), ensure_ascii=False)
    if chance.random() < 0.3:
        at = chance.randrange(len(text))
        text = (
            text[:at] + chance.choice(["", ",", "]", "}", " "]) + text[at + chance.randrange(2) :]
        )
    return text.encode()


def test_blocks_change_nothing():
    chance, framed = random.Random(0), 0
    for body in (document(chance) for _ in range(2000)):
        try:
            expected = parse(PredictRequest, body)
        except InvalidInputError:
            with pytest.raises(InvalidInputError):
                json_queries.read(body)
            continue
        queries, as_of, k, *_ = json_queries.read(body).arguments()
        assert (as_of, k) == (expected.as_of, expected.k)
        if isinstance(queries, np.ndarray):
            np.testing.assert_array_equal(queries, np.asarray(expected.queries, float))
            framed += 1
        else:
            assert queries == expected.queries, body
    assert framed > 200


@pytest.mark.parametrize("query", [[1, 2], {"a": 1, "b": 2}])
def test_an_ordinary_body_is_never_parsed_whole(monkeypatch, query):
    sizes = []
    monkeypatch.setattr(json_queries, "parse", lambda *given: sizes.append(given) or parse(*given))
    assert json_queries.read(json.dumps({"queries": [query] * 99, "k": 3}).encode()).count == 99
    assert sizes == [(PredictRequest, b'{"queries": [], "k": 3}')]

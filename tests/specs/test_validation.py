"""A bad value for a field that takes several types gets one sentence, about the type meant."""

import pytest

from lookalike.errors import InvalidInputError
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.models import RefitRequest
from lookalike.specs.peers import PeersRequest, PeerStudyRequest
from lookalike.specs.predictions import PredictRequest
from lookalike.specs.validation import parse

STUDY = {"features": ["a"], "returns": "r", "returns_timing": "trailing"}


@pytest.mark.parametrize(
    ("model", "fields", "said"),
    [
        (RefitRequest, {"horizon": 0}, "horizon: Input should be greater than or equal to 1"),
        (RefitRequest, {"horizon": "3 days"}, "horizon: '3 days' is not a span"),
        (RefitRequest, {"refit_every": "monthly"}, "refit_every: 'monthly' is not a span"),
        (RefitRequest, {"refit_every": []}, "refit_every: List should have at least 1 item"),
        (RefitRequest, {"refit_every": ["2020-01", "soon"]}, "refit_every.1: 'soon' is not a time"),
        (RefitRequest, {"feature_weights": {"a[0]": -1}}, "feature_weights.a[0]: Input should be"),
        (PredictRequest, {"as_of": "today"}, "as_of: 'today' is not a time"),
        (PredictRequest, {"as_of": ["2020-01", None]}, "as_of.1: 'None' is not a time"),
        (PeerStudyRequest, STUDY | {"k": [3, 0]}, "k.1: Input should be greater than or equal"),
    ],
)
def test_one_sentence_names_the_field_as_the_user_wrote_it(model, fields, said):
    with pytest.raises(InvalidInputError) as raised:
        parse(model, fields)
    assert str(raised.value).startswith(said)
    assert ". " not in str(raised.value)


def test_each_bad_field_gets_its_sentence():
    with pytest.raises(InvalidInputError, match=r"^k: .*, not 0\. horizon: .*, not -1\.$"):
        parse(RefitRequest, {"k": 0, "horizon": -1})


def _unbounded(schema):
    """The lists and dicts of a core schema that would report any number of bad items."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict") and not schema.get("fail_fast"):
            yield schema
        schema = [part for key, part in schema.items() if key not in ("default", "metadata")]
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _unbounded(part)


@pytest.mark.parametrize(
    "model", [RefitRequest, PredictRequest, BacktestRequest, PeersRequest, PeerStudyRequest]
)
def test_every_list_of_a_request_stops_at_its_first_bad_item(model):
    assert not list(_unbounded(model.__pydantic_core_schema__)), "Use ListOf or DictOf."

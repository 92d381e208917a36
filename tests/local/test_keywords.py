import inspect

import pytest

from lookalike import AsyncClient, Client, Model, Peers
from lookalike.specs.keywords import SPECS
from lookalike.specs.models import ModelSpec
from lookalike.specs.replies import ModelInfo


@pytest.mark.parametrize("keywords", SPECS, ids=lambda keywords: keywords.__name__)
def test_the_keywords_are_the_fields_of_their_spec(keywords):
    assert keywords.__annotations__.keys() == SPECS[keywords].model_fields.keys()


@pytest.mark.parametrize("owner", [Model, Peers, Client, AsyncClient])
def test_help_lists_every_keyword_and_the_type_of_the_result(owner):
    methods = dict(inspect.getmembers(owner, inspect.isfunction))
    public = [method for name, method in methods.items() if not name.startswith("_")]
    assert len(public) > 5
    for signature in map(inspect.signature, public):
        assert "**" not in str(signature)
        assert not str(signature).endswith("-> Any")


def test_a_signature_has_the_defaults_of_the_spec():
    with Client() as client:
        fit = inspect.signature(client.fit)
    assert fit.return_annotation is ModelInfo
    for signature in (fit, inspect.signature(Model)):
        assert ModelSpec.model_fields.keys() <= signature.parameters.keys()
        assert signature.parameters["scaler"].default == "standard"

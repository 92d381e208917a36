"""Models and their versions."""

from typing import Unpack

from pydantic import BaseModel

from lookalike import frames
from lookalike.client.calls import Call, Options, Steps, json_call, path_of, send
from lookalike.specs.keywords import (
    ModelKeywords,
    RefitKeywords,
)
from lookalike.specs.models import ModelSpec, RefitRequest
from lookalike.specs.replies import ModelInfo
from lookalike.specs.validation import parse


def fit(client: Options, /, name: str, **spec: Unpack[ModelKeywords]) -> Steps[ModelInfo]:
    """Fit a spec as the model's first or next version. `dataset` defaults to `name`."""
    checked = parse(ModelSpec, {"dataset": name, **frames.plain(spec)})
    return (yield from _fit("PUT", path_of("models", name), checked))


def refit(client: Options, /, name: str, **changes: Unpack[RefitKeywords]) -> Steps[ModelInfo]:
    """A new version on the newest rows, with any changes to the spec, or up to a `cutoff`."""
    checked = parse(RefitRequest, frames.plain(changes))
    return (yield from _fit("POST", path_of("models", name, "refit"), checked))


def model(client: Options, name: str, *, version: int | None = None) -> Steps[ModelInfo]:
    """That version, or the newest."""
    reply = yield from send(Call("GET", _path(name, version)))
    return ModelInfo.model_validate_json(reply.content)


def models(client: Options) -> Steps[list[ModelInfo]]:
    """The newest version of each model."""
    return (yield from _listed("/v1/models"))


def versions(client: Options, name: str) -> Steps[list[ModelInfo]]:
    """Oldest first."""
    return (yield from _listed(path_of("models", name, "versions")))


def delete_model(client: Options, name: str) -> Steps[None]:
    """Delete the model with all its versions."""
    yield from send(Call("DELETE", path_of("models", name)))


def delete_version(client: Options, name: str, version: int) -> Steps[None]:
    """If it was the newest, the one before it serves again."""
    yield from send(Call("DELETE", path_of("models", name, "versions", version)))


def prune(client: Options, name: str, *, keep: int) -> Steps[None]:
    """Delete all but the newest `keep` versions."""
    yield from send(Call("DELETE", path_of("models", name, "versions"), {"keep": keep}))


def _path(name: str, version: int | None) -> str:
    return path_of("models", name, *(() if version is None else ("versions", version)))


def _fit(method: str, path: str, fields: BaseModel) -> Steps[ModelInfo]:
    reply = yield from send(json_call(method, path, fields))
    return ModelInfo.model_validate_json(reply.content)


def _listed(path: str) -> Steps[list[ModelInfo]]:
    reply = yield from send(Call("GET", path))
    return [ModelInfo.model_validate(info) for info in reply.json()]

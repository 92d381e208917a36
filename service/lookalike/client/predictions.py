"""Forecasts and the neighbours behind them."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from lookalike import frames
from lookalike.client.calls import Call, Options, Steps, path_of, send
from lookalike.frames.questions import Question, present
from lookalike.report.analogues import AnalogueResults
from lookalike.specs.analogues import AnaloguesRequest
from lookalike.specs.keywords import (
    AsOf,
    TimeLike,
)
from lookalike.specs.replies import ARROW, DEVICE_HEADER, VERSION_HEADER
from lookalike.specs.validation import parse


def predict(
    client: Options,
    name: str,
    queries: Any = None,
    *,
    as_of: AsOf = None,
    k: int | None = None,
    version: int | None = None,
    entities: Sequence[str] | None = None,
) -> Steps[frames.Frame]:
    """A row per query or, without queries, per entity at its latest bar up to `as_of`."""
    question = Question.of(queries, as_of, k, version, entities)
    return (yield from _ask(client, path_of("models", name, "predict"), question, queries))


def neighbors(
    client: Options,
    name: str,
    queries: Any = None,
    *,
    as_of: AsOf = None,
    k: int | None = None,
    version: int | None = None,
    entities: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> Steps[frames.Frame]:
    """A row per neighbour behind those forecasts, nearest first, with any further `columns`."""
    question = Question.of(queries, as_of, k, version, entities, columns)
    return (yield from _ask(client, path_of("models", name, "neighbors"), question, queries))


def analogues(
    client: Options,
    /,
    name: str,
    *,
    as_of: TimeLike | None = None,
    entity: str | None = None,
    k: int | None = None,
    version: int | None = None,
    episodes: int | None = None,
    clamp: bool = False,
    outcome: int = 0,
) -> Steps[AnalogueResults]:
    """One stored state beside its neighbours, as `Model.analogues` gives it."""
    options = {"as_of": as_of, "entity": entity, "k": k, "version": version}
    options |= {"episodes": episodes, "clamp": clamp, "outcome": outcome}
    params = parse(AnaloguesRequest, options).model_dump(mode="json", exclude_defaults=True)
    reply = yield from send(Call("GET", path_of("models", name, "analogues"), params))
    return AnalogueResults.model_validate_json(reply.content)


def _ask(client: Options, path: str, question: Question, queries: Any) -> Steps[frames.Frame]:
    reply = yield from send(_call(path, question))
    version, device = int(reply.headers[VERSION_HEADER]), reply.headers[DEVICE_HEADER]
    return present(
        pl.read_ipc_stream(reply.content),
        version,
        device,
        queries,
        client.output,
        frames.times_of(reply.headers),
    )


def _call(path: str, question: Question) -> Call:
    if question.frame is None:
        params, content_type = {}, "application/json"
        content = question.request.model_dump_json(exclude_defaults=True).encode()
    else:
        params = question.request.model_dump(mode="json", exclude_defaults=True)
        params |= {"columns": ",".join(params["columns"])} if "columns" in params else {}
        params["by_position"], content_type = question.by_position, ARROW
        content = frames.arrow_bytes(question.frame)
    headers = {"Content-Type": content_type, "Accept": ARROW}
    return Call("POST", path, params, content, headers, repeatable=True)

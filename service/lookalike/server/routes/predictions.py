"""Forecasts and the neighbours behind them."""

import itertools
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from lookalike import forecast, frames, tables
from lookalike.errors import InvalidInputError
from lookalike.frames.questions import Question
from lookalike.runtime import memory
from lookalike.server import bodies, json_queries, openapi, streaming
from lookalike.server.batching import MicroBatcher
from lookalike.server.costs import Cost
from lookalike.server.routing import READ_ONLY, new_router
from lookalike.server.service import Service, service_of
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.predictions import NeighborsReply, PredictReply, PredictRequest
from lookalike.specs.replies import DEVICE_HEADER, VERSION_HEADER, ModelInfo
from lookalike.specs.requests import QueryOptions
from lookalike.specs.validation import parse
from lookalike.store.datasets import HELD
from lookalike.tables.table import split_list

router = new_router("/v1/models/{name}", "predictions")

_BULK = (tables.ARROW, tables.PARQUET, tables.CSV)
_SMALL_BODY = 8192  # bytes; parsed on the event loop, in less time than a thread takes to wake
_LARGE_BODY = 2**20  # bytes; read on the threads for large work
_MAX_BATCHED_K = 2000
_BYTES_PER_QUERY = 150  # once it is checked, beside its values
_BATCHER = MicroBatcher[PredictRequest, Response]()


def _described(reply: type[BaseModel]) -> dict[str, Any]:
    bulk = {media_type: openapi.TABLES[media_type] for media_type in _BULK}
    body = openapi.json_body(PredictRequest, required=False, also=openapi.BINARY_TABLES)
    return {
        "responses": {200: {"model": reply, "content": bulk}},
        "openapi_extra": READ_ONLY | body | openapi.query_parameters(QueryOptions),
    }


@router.post("/predict", **_described(PredictReply))
async def predict(request: Request, name: str) -> Response:
    """Forecast each query, or the newest stored states, from what was known at `as_of`."""
    return await _answer(request, name, listed=False)


@router.post("/neighbors", **_described(NeighborsReply))
async def neighbors(request: Request, name: str) -> Response:
    """The stored rows behind the forecasts for the same request, nearest first."""
    return await _answer(request, name, listed=True)


async def _answer(request: Request, name: str, listed: bool) -> Response:
    service = service_of(request)
    media_type = bodies.accepted(request)
    bulk = bodies.content_type(request) in _BULK
    body = await (bodies.read_file if bulk else bodies.read_json)(request)

    small = _json_question(request, body) if not bulk and len(body) <= _SMALL_BODY else None
    newest = service.store.models.version(name).info
    if small and media_type == tables.JSON and (kind := _kind(small.request, newest)):
        batched = partial(_answer_batch, service, name, listed)
        return await _BATCHER.join(service, (name, listed, kind), small.request, batched)

    headers: dict[str, str] = {}

    def start() -> Response | streaming.Chunks:
        question = small or (_bulk_question if bulk else _json_question)(request, body)
        cost, version = _prepare(service, name, listed, question)
        if media_type != tables.JSON:
            headers.update(frames.times_header(cost.queries.fitted.table.time_info))
        if cost.is_small(service.settings):
            chunks = _encoded(iter([cost.queries.answer()]), name, version, media_type, headers)
            return Response(b"".join(chunks), headers=headers, media_type=media_type)
        memory.pin(HELD, cost.queries.fitted)
        return _encoded(cost.chunks(service.settings), name, version, media_type, headers)

    started = await (service.in_bulk if len(body) > _LARGE_BODY else service.at_once)(start)
    if isinstance(started, Response):
        return started
    return await streaming.reply(service, started, media_type, headers)


def _prepare(service: Service, name: str, listed: bool, question: Question) -> tuple[Cost, int]:
    version = service.store.models.version(name, question.request.version)
    fitted = service.store.models.fitted(version)
    query_bytes = _BYTES_PER_QUERY + 24 * len(version.info.features)
    memory.reserve("the checked queries", question.count * query_bytes)
    asked, current = question.request, None
    if asked.version is None and asked.queries is None and question.frame is None:
        current = service.store.models.current(version, fitted)
    queries = forecast.prepare(fitted, *question.arguments(), listed=listed, current=current)
    return Cost(queries, listed, len(asked.columns or ())), version.info.version


def _encoded(
    answers: Iterator[forecast.Answer], name: str, version: int, media_type: str, headers: Any
) -> streaming.Chunks:
    """Also fills `headers`. The first chunk's device stands for all."""
    first = next(answers)
    headers |= _headers(version, first.device)
    head, answers = _head(name, version, first.device), itertools.chain([first], answers)
    if media_type == tables.JSON:
        yield head
        yield from streaming.json_list(answer.json() for answer in answers)
        yield b"}"
    else:
        yield from streaming.table((answer.frame for answer in answers), media_type)


def _kind(request: PredictRequest, model: ModelInfo) -> Hashable:
    """Equal for lone queries that are read in one batch just as each would be alone; else None."""
    if request.queries is None or len(request.queries) != 1 or request.entities or request.columns:
        return None
    if isinstance(request.as_of, list) or request.as_of == "live":
        return None
    [query] = request.queries
    names, values = (tuple(query), query.values()) if isinstance(query, dict) else (None, query)
    # Any other name may be the time column's, and dated rows see each other through lags.
    if names and not {*model.features, model.spec.within, "as_of"}.issuperset(names):
        return None
    if (request.k or model.k) > _MAX_BATCHED_K:
        return None
    return request.version, request.k, request.as_of is None, names, tuple(map(type, values))


def _answer_batch(
    service: Service, name: str, listed: bool, requests: list[PredictRequest]
) -> list[Response]:
    request = requests[0]
    if len(requests) > 1:
        queries = [query for each in requests for query in each.queries or ()]
        times = None if request.as_of is None else [each.as_of for each in requests]
        request = request.model_copy(update={"queries": queries, "as_of": times})
    cost, version = _prepare(service, name, listed, Question(request))
    small = cost.is_small(service.settings)
    return [
        Response(
            b"%b%b}" % (_head(name, version, answer.device), results),
            headers=_headers(version, answer.device),
            media_type=tables.JSON,
        )
        for answer in ([cost.queries.answer()] if small else cost.chunks(service.settings))
        for results in answer.json_each()
    ]


def _json_question(request: Request, body: bytes) -> Question:
    if request.scope["query_string"]:
        raise InvalidInputError(
            "Query parameters go with an Arrow or Parquet body; put as_of, k and version in the "
            "JSON body instead."
        )
    return json_queries.read(body)


def _bulk_question(request: Request, body: bytes) -> Question:
    options = parse(QueryOptions, dict(request.query_params))
    most = service_of(request).settings.read_limits
    table = tables.read(body, ReadOptions(), request.headers["content-type"], most)
    fields = options.model_dump(exclude={"by_position"})
    fields["columns"] = split_list(options.columns) or None
    question = Question(parse(PredictRequest, fields), by_position=options.by_position)
    return question.with_rows(table.frame, table.columns)


def _headers(version: int, device: str) -> dict[str, str]:
    return {VERSION_HEADER: str(version), DEVICE_HEADER: device}


def _head(name: str, version: int, device: str) -> bytes:
    """A JSON reply, up to its list of results."""
    return to_json({"model": name, "version": version, "device": device})[:-1] + b',"results":'

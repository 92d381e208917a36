"""Forecasts and the neighbours behind them."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from lookalike import forecast, tables
from lookalike.errors import InvalidInputError
from lookalike.frames.questions import Question
from lookalike.server import bodies, limits, openapi
from lookalike.server.batching import MicroBatcher
from lookalike.server.routing import READ_ONLY, new_router
from lookalike.server.service import Service, service_of
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import NeighborsReply, PredictReply, PredictRequest
from lookalike.specs.replies import DEVICE_HEADER, VERSION_HEADER
from lookalike.specs.requests import QueryOptions
from lookalike.specs.validation import parse

router = new_router("/v1/models/{name}", "predictions")

_BULK = (tables.ARROW, tables.PARQUET, tables.CSV)
_SMALL_BODY = 8192  # bytes; parsed on the event loop, in less time than a thread takes to wake
_BATCHER = MicroBatcher[PredictRequest, Response]()

_Ask = Callable[..., forecast.Answer]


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
    return await _answer(request, name, forecast.predict)


@router.post("/neighbors", **_described(NeighborsReply))
async def neighbors(request: Request, name: str) -> Response:
    """The stored rows behind the forecasts for the same request, nearest first."""
    return await _answer(request, name, forecast.neighbors)


async def _answer(request: Request, name: str, ask: _Ask) -> Response:
    service = service_of(request)
    media_type = bodies.accepted(request)
    bulk = bodies.content_type(request) in _BULK
    body = await (bodies.read_file if bulk else bodies.read_json)(request)

    small = _json_question(request, body) if not bulk and len(body) <= _SMALL_BODY else None
    if small and media_type == tables.JSON and (kind := _kind(small.request)):
        batched = partial(_answer_batch, service, name, ask)
        return await _BATCHER.join(service, (name, ask, kind), small.request, batched)

    def work() -> Response:
        question = small or (_bulk_question if bulk else _json_question)(request, body)
        answer, version = _ask(service, name, ask, question)
        if media_type == tables.JSON:
            return _json_reply(name, version, answer.device, answer.json())
        return bodies.table_reply(answer.frame, media_type, _headers(version, answer.device))

    return await service.answer(work)


def _ask(service: Service, name: str, ask: _Ask, question: Question) -> tuple[forecast.Answer, int]:
    version = service.store.models.version(name, question.request.version)
    k = question.request.k or version.info.k
    limits.check_neighbors(question.count, k, ask is forecast.neighbors, service.settings)
    return ask(service.store.models.fitted(version), *question.arguments()), version.info.version


def _kind(request: PredictRequest) -> Hashable:
    """Equal for lone queries that are read in one batch just as each would be alone; else None."""
    if request.queries is None or len(request.queries) != 1 or isinstance(request.as_of, list):
        return None
    [query] = request.queries
    names, values = (tuple(query), query.values()) if isinstance(query, dict) else (None, query)
    return request.version, request.k, request.as_of is None, names, tuple(map(type, values))


def _answer_batch(
    service: Service, name: str, ask: _Ask, requests: list[PredictRequest]
) -> list[Response]:
    request = requests[0]
    if len(requests) > 1:
        queries = [query for each in requests for query in each.queries or ()]
        times = None if request.as_of is None else [each.as_of for each in requests]
        request = request.model_copy(update={"queries": queries, "as_of": times})
    answer, version = _ask(service, name, ask, Question(request))
    return [_json_reply(name, version, answer.device, each) for each in answer.json_each()]


def _json_question(request: Request, body: bytes) -> Question:
    if request.scope["query_string"]:
        raise InvalidInputError(
            "Query parameters go with an Arrow or Parquet body; put as_of, k and version in the "
            "JSON body instead."
        )
    return Question(parse(PredictRequest, body))


def _bulk_question(request: Request, body: bytes) -> Question:
    options = parse(QueryOptions, dict(request.query_params))
    most = service_of(request).settings.read_limits
    table = tables.read(body, ReadOptions(), request.headers["content-type"], most)
    fields = options.model_dump(exclude={"by_position"})
    return Question(parse(PredictRequest, fields), table.frame, options.by_position)


def _headers(version: int, device: str) -> dict[str, str]:
    return {VERSION_HEADER: str(version), DEVICE_HEADER: device}


def _json_reply(name: str, version: int, device: str, results: bytes) -> Response:
    head = to_json({"model": name, "version": version, "device": device})
    content = b'%b,"results":%b}' % (head[:-1], results)
    return Response(content, headers=_headers(version, device), media_type=tables.JSON)

"""Forecasts and the neighbours behind them."""

from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from lookalike import forecast, tables
from lookalike.errors import InvalidInputError
from lookalike.questions import Question
from lookalike.server import bodies, limits, openapi
from lookalike.server.routing import READ_ONLY, new_router
from lookalike.server.service import service_of
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import NeighborsReply, PredictReply, PredictRequest
from lookalike.specs.replies import DEVICE_HEADER, VERSION_HEADER
from lookalike.specs.requests import QueryOptions
from lookalike.specs.validation import parse

router = new_router("/v1/models/{name}", "predictions")

_BULK = (tables.ARROW, tables.PARQUET, tables.CSV)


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


async def _answer(request: Request, name: str, ask: Callable[..., forecast.Answer]) -> Response:
    service = service_of(request)
    media_type = bodies.accepted(request)
    bulk = bodies.content_type(request) in _BULK
    body = await (bodies.read_file if bulk else bodies.read_json)(request)

    def work() -> Response:
        question = _bulk_question(request, body) if bulk else _json_question(request, body)
        version = service.store.models.version(name, question.request.version)
        k = question.request.k or version.info.spec.k
        limits.check_neighbors(question.count, k, ask is forecast.neighbors, service.settings)
        answer = ask(service.store.models.fitted(version), *question.arguments())
        return _reply(answer, name, version.info.version, media_type)

    return await service.answer(work)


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


def _reply(answer: forecast.Answer, name: str, version: int, media_type: str) -> Response:
    headers = {VERSION_HEADER: str(version), DEVICE_HEADER: answer.device}
    if media_type != tables.JSON:
        return bodies.table_reply(answer.frame, media_type, headers)
    head = to_json({"model": name, "version": version, "device": answer.device})
    content = b'%b,"results":%b}' % (head[:-1], answer.json())
    return Response(content, headers=headers, media_type=media_type)

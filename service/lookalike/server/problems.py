"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lookalike.errors import InvalidInputError, LookalikeError
from lookalike.specs.replies import PROBLEM, Problem
from lookalike.specs.validation import explain

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def install(app: FastAPI) -> None:
    expected = (LookalikeError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _handle)


def reply(error: LookalikeError) -> Response:
    return _problem(error.status, str(error), _HEADERS.get(error.status), type(error))


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, LookalikeError):
        return reply(error)
    if isinstance(error, RequestValidationError):
        findings = [{**found, "loc": found["loc"][1:]} for found in error.errors()]
        return reply(InvalidInputError(explain(findings)))
    if isinstance(error, HTTPException):
        asked = f"{request.method} {request.scope['path'][:200]}"
        detail = f"{error.detail} for {asked}; GET /openapi.json lists the routes."
        return _problem(error.status_code, detail, error.headers)
    if isinstance(error, ClientDisconnect):
        return _problem(400, "The connection closed before the body ended; send it again.")
    return _problem(500, "The server met a fault of its own; its log has the details.")


def _problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    kind: type[LookalikeError] | None = None,
) -> Response:
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),  # it may quote half a surrogate pair
        code=kind.__name__ if kind else None,
    )
    return Response(problem.model_dump_json(exclude_none=True), status, headers, PROBLEM)

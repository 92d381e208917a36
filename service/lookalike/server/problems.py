"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lookalike.errors import BusyError, InvalidInputError, LookalikeError
from lookalike.specs.replies import PROBLEM, Problem
from lookalike.specs.validation import explain

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def install(app: FastAPI) -> None:
    expected = (LookalikeError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _handle)


def reply(error: LookalikeError) -> Response:
    return _respond(Problem.of(error), _HEADERS.get(error.status))


def stopped(client_left: bool) -> Response:
    """For a request whose work was cancelled."""
    if client_left:
        return _respond(Problem.saying(400, "The connection closed before the reply was ready."))
    return reply(BusyError("The server is stopping; send the request again once it is back."))


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, LookalikeError):
        return reply(error)
    if isinstance(error, RequestValidationError):
        findings = [{**found, "loc": found["loc"][1:]} for found in error.errors()]
        return reply(InvalidInputError(explain(findings, request.query_params)))
    if isinstance(error, HTTPException):
        asked = f"{request.method} {request.scope['path'][:200]}"
        detail = f"{error.detail} for {asked}; GET /openapi.json lists the routes."
        return _respond(Problem.saying(error.status_code, detail), error.headers)
    if isinstance(error, ClientDisconnect):
        return _respond(
            Problem.saying(400, "The connection closed before the body ended; send it again.")
        )
    return _respond(
        Problem.saying(500, "The server met a fault of its own; its log has the details.")
    )


def _respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(problem.model_dump_json(exclude_none=True), problem.status, headers, PROBLEM)

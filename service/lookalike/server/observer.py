"""Each request gets an id, is counted, and is logged under that id."""

import itertools
import logging
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookalike.server import logs
from lookalike.server.metrics import Metrics

_HEADER = b"x-request-id"
_PLAIN_ID = re.compile(rb"[\w.:=-]{1,128}")
_POLLED = frozenset({"/health", "/metrics"})
_MAX_PATH = 200

_logger = logging.getLogger("lookalike.requests")


class Observer:
    """Plain ASGI middleware. It goes outside all the rest, so that it sees refusals and faults."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._ids = itertools.count(secrets.randbits(63))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, request_id, status, fault = time.perf_counter(), self._id(scope), 500, None

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_HEADER, request_id)]
            await send(message)

        self._metrics.in_flight += 1
        try:
            await self._app(scope, receive, marked)
        except Exception as error:  # Starlette has sent the 500, and raises it for the log.
            fault = error
        finally:
            self._metrics.in_flight -= 1
        seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "path", "none")
        self._metrics.count(scope["method"], route, status, seconds)
        if _logger.isEnabledFor(level := _level(route, status, fault)):
            # Neither headers nor the query string: that is where a key would be.
            fields = {
                "request_id": request_id.decode(),
                "method": scope["method"],
                "path": scope["path"][:_MAX_PATH],
                "route": route,
                "status": status,
                "ms": round(seconds * 1000, 3),
            }
            _logger.log(level, "request", exc_info=fault, extra={logs.FIELDS: fields})
        return None

    def _id(self, scope: Scope) -> bytes:
        """The client's own if it is short and plain; otherwise a new one."""
        given: bytes = dict(scope["headers"]).get(_HEADER, b"")
        return given if _PLAIN_ID.fullmatch(given) else b"%016x" % next(self._ids)


def _level(route: str, status: int, fault: Exception | None) -> int:
    """A 503 only asks the client to wait, and comes when the server has least time for logging."""
    if fault or (status >= 500 and status != 503):
        return logging.ERROR
    return logging.DEBUG if route in _POLLED else logging.INFO

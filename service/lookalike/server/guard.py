"""Who may ask, and how many at once: checked before a route runs or a body is read."""

import functools
import re

from starlette.types import ASGIApp, Receive, Scope, Send

from lookalike.errors import BusyError, ForbiddenError, LookalikeError
from lookalike.server import problems
from lookalike.server.keys import Keys, is_loopback

MAY_WRITE = "lookalike.may_write"  # the key of the guard's verdict in the ASGI scope

_OPEN_PATHS = re.compile(r"/|/health|/docs|/static/[^/]+")  # none of these shows any data
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([^:]+))(?::[0-9]*)?")


class Guard:
    """Plain ASGI middleware, which costs a request a few microseconds."""

    def __init__(self, app: ASGIApp, keys: Keys | None, max_requests: int) -> None:
        self._app = app
        self._keys = keys
        self._max_requests = max_requests
        self._requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        try:
            scope[MAY_WRITE] = self._admit(scope["path"], dict(scope["headers"]))
        except LookalikeError as error:
            return await problems.reply(error)(scope, receive, send)
        self._requests += 1
        try:
            return await self._app(scope, receive, send)
        finally:
            self._requests -= 1

    def _admit(self, path: str, headers: dict[bytes, bytes]) -> bool:
        if self._keys is None:
            _check_site(headers.get(b"host", b""), headers.get(b"origin"))
        if _OPEN_PATHS.fullmatch(path):
            return False
        may_write = not self._keys or self._keys.may_write(headers.get(b"authorization", b""))
        if self._requests >= self._max_requests:
            raise BusyError(
                f"The server is working on {self._requests} requests; try again in a second, "
                "or raise LOOKALIKE_MAX_REQUESTS."
            )
        return may_write


@functools.lru_cache(maxsize=16)
def _check_site(host: bytes, origin: bytes | None) -> None:
    """Without a key, only this stops a web page from using the server through its visitor."""
    found = _HOST.fullmatch(host.decode("latin-1"))
    if not (found and is_loopback(found[1] or found[2])):
        raise ForbiddenError(
            "A server without an API key answers only to a loopback Host; use localhost or "
            "127.0.0.1, or set LOOKALIKE_API_KEY."
        )
    if origin is not None and origin not in (b"http://" + host, b"https://" + host):
        raise ForbiddenError(
            "A server without an API key answers no page from another Origin; set "
            "LOOKALIKE_API_KEY and send it."
        )

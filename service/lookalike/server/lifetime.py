"""A request's work and memory end when it does: with its reply, a disconnect or a shutdown."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookalike.runtime import cancellation
from lookalike.server import problems
from lookalike.server.service import Service

WRITES = "lookalike.writes"  # a key of the ASGI scope, set once the route is known

_WATCHED_AFTER = 0.1  # seconds; most requests end sooner, and need no task to watch their client


class Lifetime:
    """Plain ASGI middleware. Threads see the claim and the cancellation through the context."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        service, client = self._service, _Connection(receive, send)
        if scope["method"] == "GET":
            client.watch_soon()

        def cancelled() -> bool:
            return client.gone or service.must_stop(WRITES in scope)

        try:
            with service.budget.claim(), cancellation.when(cancelled):
                await self._app(scope, client.receive, client.send)
        except cancellation.CancelledError:
            if not client.answered:
                await problems.stopped(client.gone)(scope, receive, send)
        finally:
            client.close()
        return None


class _Connection:
    """ASGI tells of a disconnect only one who waits for the message after the body's last."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.gone = self.answered = False
        self._receive, self._send = receive, send
        self._watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def receive(self) -> Message:
        message = await self._receive()
        if not message.get("more_body"):
            self.watch_soon()
        return message

    async def send(self, message: Message) -> None:
        self.answered = True
        await self._send(message)

    def watch_soon(self) -> None:
        if self._watcher is None:
            self._watcher = asyncio.get_running_loop().call_later(_WATCHED_AFTER, self._start)

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    def _start(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.gone = True

"""Starting a server, telling its user how to reach it, and stopping it cleanly."""

import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing

import uvicorn

from lookalike.errors import InvalidInputError
from lookalike.server import demo, keys, logs, warming
from lookalike.server.app import create_app
from lookalike.server.service import WRITE_GRACE_SECONDS, Service
from lookalike.server.settings import Settings


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.stop()
        await super().shutdown(sockets)


def serve(settings: Settings, say: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT, then finish the writes under way and stop the rest."""
    # Uvicorn raises the signal again once it has drained; exiting lets the store close.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logs.install(settings.log_level)
    with closing(Service(settings)) as service:
        held = keys.load(settings)
        service.backend.start()
        warming.warm(service.backend)
        if settings.demo:
            demo.install(service.store)
        with _listen(settings.host, settings.port) as listener:
            say(_greeting(service, held, listener))
            new_server(service, held).run([listener])


def new_server(service: Service, held: keys.Keys | None) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(service, held),
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so they never meet a closed one
        timeout_graceful_shutdown=WRITE_GRACE_SECONDS + 2,
    )
    return _Server(config, service)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidInputError(
            f"Cannot listen on {host}, port {port} ({cause}); choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _greeting(service: Service, held: keys.Keys | None, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    status = service.backend.status()
    lines = [
        f"Lookalike is listening on {url}",
        f"Data directory: {service.settings.data_dir.resolve()}",
        f"Engine: {status.engine} on {status.device}. {status.reason or ''}".strip(),
    ]
    if scheduler := service.settings.scheduler:
        lines.append(f"Jobs run on the workers of {scheduler}")
    if held and held.file:
        lines.append(f"The API key is in {held.file.resolve()}")
    lines += service.store.problems()
    if service.settings.demo:
        lines.append(demo.invitation(url, needs_key=held is not None))
    return "\n".join(lines)

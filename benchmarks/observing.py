"""What the request id, the metrics and the log line add to a request.

python -m benchmarks.observing 2> /dev/null
"""

import asyncio
import tempfile
import time
from contextlib import closing

from lookalike.server import logs
from lookalike.server.metrics import Metrics
from lookalike.server.observer import Observer
from lookalike.server.service import Service
from lookalike.server.settings import Settings

REQUESTS = 20_000
HEADERS = [(b"header-%d" % number, b"value") for number in range(7)]


async def bare(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS[:2]})
    await send({"type": "http.response.body", "body": b""})


async def discard(message):
    pass


async def microseconds(app):
    scope = {"type": "http", "method": "POST", "path": "/v1/models/m/predict", "headers": HEADERS}
    began = time.perf_counter()
    for _ in range(REQUESTS):
        await app(scope, None, discard)
    return (time.perf_counter() - began) / REQUESTS * 1e6


def main():
    with (
        tempfile.TemporaryDirectory() as data,
        closing(Service(Settings(data_dir=data))) as service,
    ):
        observed = Observer(bare, Metrics(service))
        for level in ("warning", "info"):
            logs.install(level)
            added = asyncio.run(microseconds(observed)) - asyncio.run(microseconds(bare))
            print(f"log level {level:<8}{added:6.1f} microseconds")


if __name__ == "__main__":
    main()

"""Real servers on loopback: in a thread for speed, or in a process that can be killed."""

import asyncio
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass

import httpx

from lookalike import Client
from lookalike.server import keys
from lookalike.server.running import new_server
from lookalike.server.service import Service
from lookalike.server.settings import Settings

PLAIN_HTTP = {"verify": False, "trust_env": False}  # loading certificates would dominate a test


@dataclass(frozen=True)
class Live:
    url: str
    http: httpx.Client
    client: Client
    service: Service


@contextmanager
def in_thread(directory, **settings):
    """It listens on loopback whatever `host` the settings name."""
    chosen = Settings(data_dir=directory, **settings)
    with closing(Service(chosen)) as service, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = new_server(service, keys.load(chosen))
        stop = threading.Event()
        server.main_loop = lambda: asyncio.to_thread(stop.wait)  # uvicorn's own polls slowly
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with (
                httpx.Client(base_url=url, timeout=300, **PLAIN_HTTP) as http,
                Client(url, settings.get("api_key"), **PLAIN_HTTP) as client,
            ):
                yield Live(url, http, client, service)
        finally:
            stop.set()
            thread.join()


@contextmanager
def in_process(directory, *flags):
    """Yields the process and a client of it."""
    command = [sys.executable, "-m", "lookalike", "serve", "--port", "0", "--device", "cpu"]
    command += ["--data-dir", str(directory), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with Client(url, **PLAIN_HTTP) as client:
                yield process, client
        finally:
            process.kill()

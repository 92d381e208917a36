"""Servers on loopback for the benchmarks to time, and light clients for them."""

import http.client
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from lookalike import Client


@contextmanager
def running(*arguments):
    """A Python program that prints its URL first: that URL, and its process id."""
    command = [sys.executable, *arguments]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as child,
    ):
        try:
            yield re.search(r"http://\S+", child.stdout.readline())[0], child.pid
        finally:
            child.terminate()


def serving(directory):
    return running("-m", "lookalike", "serve", "--port", "0", "--data-dir", directory)


@contextmanager
def connected():
    """A client of a new, empty server."""
    with tempfile.TemporaryDirectory() as path, serving(path) as (url, _), Client(url) as client:
        yield client


def peak_bytes(pid):
    """A process's greatest resident memory, on Linux."""
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def poster(url, path, body):
    """The lightest client at hand, so that the time is the server's."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.connect()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def post():
        connection.request("POST", path, body)
        reply = connection.getresponse()
        content = reply.read()
        assert reply.status == 200, content
        return content

    return post

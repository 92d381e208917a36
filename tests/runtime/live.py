"""A real Dask scheduler and workers, each a process that listens on loopback only."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_ROOT = Path(__file__).parents[2]
_SOURCES = os.pathsep.join(map(str, [_ROOT / "service", _ROOT]))


def until(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition did not come true."
        time.sleep(0.02)
    return value


class Cluster:
    def __init__(self, directory, stack):
        self._directory, self._stack = directory, stack
        file = directory / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, **variables):
        flags = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
        usual = {"LOOKALIKE_THREADS": "1", "LOOKALIKE_DEVICE": "cpu"}
        return self._start("worker", self.address, *flags, **usual | variables)

    def wait_for(self, count):
        with self.client() as client:
            until(lambda: len(client.nthreads()) == count)

    def client(self):
        return Client(self.address, set_as_default=False)

    def _start(self, *arguments, **variables):
        paths = {"PYTHONPATH": _SOURCES, "DASK_TEMPORARY_DIRECTORY": str(self._directory)}
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
            env=os.environ | paths | variables,
            stderr=self._stack.enter_context((self._directory / "log").open("a")),
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@contextmanager
def started(directory, workers=0):
    with ExitStack() as stack:
        cluster = Cluster(directory, stack)
        for _ in range(workers):
            cluster.add_worker()
        cluster.wait_for(workers)
        yield cluster

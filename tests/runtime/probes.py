"""Functions that report from inside a worker or the scheduler, which import them from here."""

import asyncio
import os
import signal
import time
import weakref
from collections import Counter

from lookalike.errors import InvalidInputError
from lookalike.runtime.runner import Shared

_alive = weakref.WeakSet()
_arrivals, _builds = Counter(), Counter()
_transfers = []


class Data:
    """Counts how often it reaches a process, and how often it is built there."""

    def __init__(self, name):
        self.name = name

    def __setstate__(self, state):
        self.__dict__.update(state)
        _arrivals[self.name] += 1
        _alive.add(self)

    def __call__(self):
        _builds[self.name] += 1
        self.engine = os.environ.get("LOOKALIKE_ENGINE", "auto")
        return self


def shared(name):
    return Shared(None, Data(name))


def alive():
    return len(_alive)


def describe(data, seconds):
    time.sleep(seconds)
    return os.getpid(), _arrivals[data.name], _builds[data.name], data.engine


def echo(data, chunk):
    if chunk == "refuse":
        raise InvalidInputError("Refused on the worker.")
    if chunk == "break":
        raise ConnectionResetError("Not the cluster's.")
    if chunk == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return chunk


def slow_transfers(dask_scheduler):
    """Hold back each fetch of results longer than the last, so that some are always under way."""

    async def gather(keys, serializers=None):
        _transfers.append(transfer := {})
        await asyncio.sleep(0.15 * len(_transfers))
        transfer.update(await dask_scheduler.gather(keys, serializers))
        return transfer

    _transfers.clear()
    dask_scheduler.handlers["gather"] = gather


def restore_transfers(dask_scheduler):
    """Returns the statuses of the fetches since `slow_transfers`, None for an unfinished one."""
    dask_scheduler.handlers["gather"] = dask_scheduler.gather
    return {transfer.get("status") for transfer in _transfers}

"""Chunk functions that report from inside a worker, which imports them from here."""

import os
import signal
import time
import weakref
from collections import Counter

from lookalike.errors import InvalidInputError
from lookalike.work import Shared

_alive = weakref.WeakSet()
_arrivals, _builds = Counter(), Counter()


class Data:
    """Counts how often it reaches a process, and how often it is built there."""

    def __init__(self, name):
        self.name = name

    def __setstate__(self, state):
        self.__dict__.update(state)
        _arrivals[self.name] += 1
        _alive.add(self)

    def __call__(self, backend, cache):
        _builds[self.name] += 1
        self.engine = backend.status().engine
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

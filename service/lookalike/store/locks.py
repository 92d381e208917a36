"""A lock per name, so that writes to different datasets or models never wait for each other."""

import threading
from weakref import WeakValueDictionary


class NamedLocks:
    """A lock exists only while a thread holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> threading.Lock:
        with self._lock:
            return self._locks.setdefault(name, threading.Lock())

"""The one byte-limited cache that folds, indexes and loaded versions share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar, cast

_ENTRY_BYTES = 1024  # bookkeeping and small objects, so that tiny entries cannot pile up for free


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


V = TypeVar("V", bound=Sized)


class Cache:
    """Thread-safe; the least recently used values go first.

    The newest value stays even if it alone is over the limit: its caller holds it anyway.
    """

    def __init__(self, limit: int = 2**30) -> None:
        self.limit = limit
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._building: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], V]) -> V:
        """The value under `key`. Threads that miss it together share one call of `build`."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return cast(V, self._entries[key][0])
            awaited = self._building.get(key)
            if awaited is None:
                promise = self._building[key] = Future()
        if awaited is not None:
            return cast(V, awaited.result())
        try:
            value = build()
            self._put(key, value)
        except BaseException as error:
            promise.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._building[key]
        promise.set_result(value)
        return value

    def discard(self, key: Hashable) -> None:
        """Forget the value under `key`, if there is one."""
        with self._lock:
            self.nbytes -= self._entries.pop(key, (None, 0))[1]

    def _put(self, key: Hashable, value: Sized) -> None:
        size = value.nbytes + _ENTRY_BYTES
        with self._lock:
            self._entries[key] = (value, size)
            self.nbytes += size
            while self.nbytes > self.limit and len(self._entries) > 1:
                self.nbytes -= self._entries.popitem(last=False)[1][1]

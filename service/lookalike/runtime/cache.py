"""The one byte-limited cache that folds, indexes and loaded versions share."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar, cast

from lookalike.runtime.cancellation import CancelledError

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
        self.added = 0  # bytes, ever
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._building: dict[Hashable, Future[Any]] = {}
        self._room = math.inf
        self._pinned: Collection[int] = ()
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
            try:
                return cast(V, awaited.result())
            except CancelledError:  # the builder's, which is no reason for us to stop
                return self.get(key, build)
        try:
            try:
                value = build()
                self._put(key, value)
            finally:
                with self._lock:
                    del self._building[key]
        except BaseException as error:
            promise.set_exception(error)
            del promise  # or a cycle through this frame would keep the builder's arrays
            raise
        promise.set_result(value)
        return value

    def __iter__(self) -> Iterator[Hashable]:
        """The keys, as they are now."""
        with self._lock:
            return iter(list(self._entries))

    def discard(self, key: Hashable) -> None:
        """Forget the value under `key`, if there is one."""
        with self._lock:
            self.nbytes -= self._entries.pop(key, (None, 0))[1]

    def squeeze(self, room: int, pinned: Collection[int]) -> None:
        """From now on keep at most `room` bytes, besides the values that have these ids."""
        with self._lock:
            entries = self._entries.values() if pinned else ()
            self._room = room + sum(size for value, size in entries if id(value) in pinned)
            self._pinned = pinned
            self._evict(self._room, spared=None)

    def _put(self, key: Hashable, value: Sized) -> None:
        size = value.nbytes + _ENTRY_BYTES
        with self._lock:
            self._entries[key] = (value, size)
            self.nbytes += size
            self.added += size
            self._evict(min(self.limit, self._room), spared=value)

    def _evict(self, limit: float, spared: object) -> None:
        evicted = []
        for key, (value, size) in self._entries.items():
            if self.nbytes <= limit:
                break
            if value is not spared and id(value) not in self._pinned:
                evicted.append(key)
                self.nbytes -= size
        for key in evicted:
            del self._entries[key]

"""One version's part of the shared cache."""

from collections.abc import Callable, Hashable

from lookalike.runtime.cache import Cache, V


class CacheScope(Cache):
    """Remembers what went in through it, so that a replaced version's folds go with it.

    Left to be evicted, they would fill the cache of a server that refits on every bar.
    """

    def __init__(self, whole: Cache) -> None:
        super().__init__(whole.limit)
        self._whole = whole
        self._keys: set[Hashable] = set()
        self._released = False

    def get(self, key: Hashable, build: Callable[[], V]) -> V:
        value = self._whole.get(key, build)
        self._keys.add(key)
        if self._released:  # a query that began before the switch is finishing
            self._whole.discard(key)
        return value

    def discard(self, key: Hashable) -> None:
        self._whole.discard(key)

    def release(self) -> None:
        self._released = True
        for key in self._keys.copy():
            self._whole.discard(key)

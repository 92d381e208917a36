"""Micro-batching: single queries that arrive during a search are answered by the next one."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from lookalike.runtime import cancellation
from lookalike.server.service import Service

T = TypeVar("T")
R = TypeVar("R")

_Outcomes = Sequence[R | BaseException]


class MicroBatcher(Generic[T, R]):
    """Only an event loop uses it. A request that is alone starts at once."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[T, asyncio.Future[R]]]] = {}

    def join(
        self, service: Service, key: Hashable, item: T, work: Callable[[list[T]], list[R]]
    ) -> asyncio.Future[R]:
        """What `work` gives for the item. Items of equal key must be fit for the same `work`."""
        key = service, key
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        idle = key not in self._waiting
        self._waiting.setdefault(key, []).append((item, result))
        if idle:
            self._start(service, key, work)
        return result

    def _start(self, service: Service, key: Hashable, work: Callable[[list[T]], list[R]]) -> None:
        batch = self._waiting.pop(key)
        if not batch:
            return

        def finish(done: asyncio.Future[_Outcomes[R]]) -> None:
            for (_, result), outcome in zip(batch, done.result(), strict=True):
                if result.cancelled():
                    continue
                if isinstance(outcome, BaseException):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)
            self._start(service, key, work)

        items = [item for item, _ in batch]
        # In a context of its own, since no one request's disconnect may stop it.
        running = Context().run(service.at_once, lambda: _outcomes(service, work, items))
        running.add_done_callback(finish, context=Context())
        self._waiting[key] = []


def _outcomes(service: Service, work: Callable[[list[T]], list[R]], items: list[T]) -> _Outcomes[R]:
    """If the items fail together each goes alone, so that nobody gets another's error."""
    try:
        with service.budget.claim(), cancellation.when(lambda: service.must_stop(False)):
            return work(items)
    except cancellation.CancelledError as stop:
        return [stop] * len(items)
    except Exception as error:
        if len(items) == 1:
            return [error]
    return [outcome for item in items for outcome in _outcomes(service, work, [item])]

"""Stopping work that nobody waits for any more. `threads.run` checks before each item."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_cancelled: ContextVar[Callable[[], bool]] = ContextVar("cancelled", default=lambda: False)


class CancelledError(BaseException):
    """The work was told to stop. As with asyncio's, `except Exception` lets it pass."""


def check() -> None:
    """Call in any loop that can run for a second. It costs under 100 ns."""
    if _cancelled.get()():
        raise CancelledError


@contextmanager
def when(cancelled: Callable[[], bool]) -> Iterator[None]:
    """Inside the block, `check` raises once `cancelled()` is true."""
    token = _cancelled.set(cancelled)
    try:
        yield
    finally:
        _cancelled.reset(token)

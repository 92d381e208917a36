"""The limits on work and on bodies in flight. Those on a table's size are the reader's."""

from starlette.types import Scope

from lookalike.errors import BusyError, TooLargeError
from lookalike.server.settings import Settings
from lookalike.specs.backtests import Grid

_CLAIMED = "lookalike.claimed"  # a key of the ASGI scope
_SMALL_BODY = 2**20  # bytes; always let in, so that large uploads never shut out predictions


class Budget:
    """The bytes of large bodies that requests hold. Only the event loop uses it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held = 0

    def check(self, scope: Scope, size: int) -> None:
        """A body that is alone is always let in, so one that is sent again will get its turn."""
        others = self._held - scope.get(_CLAIMED, 0)
        if size > _SMALL_BODY and others and others + size > self._limit:
            raise BusyError(
                f"The server holds {others:,} bytes of other requests; try again in a second, or "
                "raise LOOKALIKE_MAX_IN_FLIGHT_BYTES."
            )

    def claim(self, scope: Scope, size: int) -> None:
        """The request now holds `size` bytes, until it is released."""
        if size > _SMALL_BODY:
            self.check(scope, size)
            self._held += size - scope.get(_CLAIMED, 0)
            scope[_CLAIMED] = size

    def release(self, scope: Scope) -> None:
        self._held -= scope.pop(_CLAIMED, 0)


def check_neighbors(queries: int, k: int, listed: bool, settings: Settings) -> None:
    """`listed` says that the reply is to hold the neighbours, not only their forecasts."""
    limit, variable = settings.max_neighbors, "LOOKALIKE_MAX_NEIGHBORS"
    if listed and settings.max_listed < limit:
        limit, variable = settings.max_listed, "LOOKALIKE_MAX_LISTED"
    if queries * k > limit:
        raise TooLargeError(
            f"{queries:,} queries at k={k:,} are more than {limit:,} neighbours ({variable}); "
            "send fewer queries at a time."
        )


def check_grid(grid: Grid | None, settings: Settings) -> None:
    candidates = grid.candidates if grid else 1
    if candidates > settings.max_candidates:
        raise TooLargeError(
            f"The grid has {candidates:,} candidates, and the limit is {settings.max_candidates:,} "
            "(LOOKALIKE_MAX_CANDIDATES); list fewer."
        )

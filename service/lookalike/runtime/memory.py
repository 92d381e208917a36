"""Admission control: work says how much memory it needs before it allocates.

A server's requests and its cache share one budget. Outside a server these calls do nothing.
"""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from lookalike.errors import BusyError, TooLargeError
from lookalike.runtime import cancellation
from lookalike.runtime.cache import Cache, Sized

_SMALL_BYTES = 4 * 2**20  # never refused, so that large requests cannot shut out small ones
_TRIMMED_BYTES = 128 * 2**20
_POLL_SECONDS = 0.1

_claim: ContextVar["_Claim | None"] = ContextVar("claim", default=None)


def reserve(what: str, nbytes: int) -> None:
    """Hold memory until the request or job ends, or raise a 413 or a 503.

    `what` is a phrase for the message, such as "the covariance matrix". Naming it again holds
    the larger amount, not the sum.
    """
    if nbytes > _SMALL_BYTES and (claim := _claim.get()) and nbytes > claim.parts.get(what, 0):
        claim.budget.grow(claim, what, {what: nbytes}, {})


def check(what: str, nbytes: int) -> None:
    """Raise the 413 that `reserve` would, but hold nothing."""
    if claim := _claim.get():
        claim.budget.refuse_excess(what, _total({claim}) + nbytes)


@contextmanager
def reserved(what: str, nbytes: int) -> Iterator[None]:
    """As `reserve`, until the block ends."""
    reserve(what, nbytes)
    try:
        yield
    finally:
        release(what)


def release(what: str) -> None:
    if (claim := _claim.get()) and (what in claim.parts or what in claim.pins):
        claim.budget.shrink(claim, what)


def pin(what: str, value: Sized) -> None:
    """Count a cached value as in use: evicting it would free nothing. Its users share the cost.

    Naming `what` again replaces the value.
    """
    if (claim := _claim.get()) and (nbytes := value.nbytes) > _SMALL_BYTES:
        claim.budget.grow(claim, what, {}, {what: (value, nbytes)})


@dataclass(eq=False)
class _Claim:
    budget: "Budget"
    waits: bool
    parts: dict[str, int] = field(default_factory=dict)
    pins: dict[str, tuple[Sized, int]] = field(default_factory=dict)
    ended: bool = False


class Budget:
    """The cache gets whatever the claims leave.

    Large claims may take `limit` together. The `headroom` beyond it keeps small models served.
    """

    def __init__(self, limit: int, cache: Cache, headroom: int = 0) -> None:
        self.limit = limit
        self._headroom = headroom
        self.reserved = 0
        self._released = self._trimmed = 0  # bytes, ever
        self._cache = cache
        self._claims: set[_Claim] = set()
        self._changed = threading.Condition()
        cache.squeeze(limit + headroom, ())

    @contextmanager
    def claim(self, waits: bool = False) -> Iterator[None]:
        """The span of one request or job. With `waits`, it waits for room instead of a 503."""
        claim = _Claim(self, waits)
        token = _claim.set(claim)
        try:
            yield
        finally:
            _claim.reset(token)
            claim.ended = True
            if claim in self._claims:
                with self._changed:
                    self._claims.discard(claim)
                    claim.pins = {}  # a copy of the context may outlive the request
                    self._settle()

    def refuse_excess(self, what: str, needed: int) -> None:
        if needed > self.limit:
            raise TooLargeError(
                f"With {what}, this needs about {_mib(needed)} of memory, and the server has "
                f"{_mib(self.limit)} for its work; ask for less at a time, or give the server "
                "more memory (LOOKALIKE_MEMORY_BYTES)."
            )

    def grow(
        self, claim: _Claim, what: str, parts: dict[str, int], pins: dict[str, tuple[Sized, int]]
    ) -> None:
        with self._changed:
            grown = _Claim(self, claim.waits, claim.parts | parts, claim.pins | pins)
            self.refuse_excess(what, needed := _total({grown}))
            limit = self.limit + (self._headroom if needed <= self._headroom // 4 else 0)
            while _total(self._claims - {claim} | {grown}) > limit:
                if not claim.waits:
                    raise BusyError(
                        f"With {what}, this needs about {_mib(needed)} of memory, which other "
                        "requests are using; try again in a second."
                    )
                self._changed.wait(_POLL_SECONDS)
                cancellation.check()
            if not claim.ended:
                claim.parts, claim.pins = grown.parts, grown.pins
                self._claims.add(claim)
                self._settle()

    def shrink(self, claim: _Claim, what: str) -> None:
        with self._changed:
            claim.parts.pop(what, None)
            claim.pins.pop(what, None)
            self._settle()

    def trim(self) -> None:
        """Give freed memory back to the system, if enough was freed since the last time.

        glibc keeps it for the thread that freed it, where the budget would count it as free.
        """
        freed = self._released + self._cache.added - self._cache.nbytes
        if freed - self._trimmed > _TRIMMED_BYTES and sys.platform == "linux":
            self._trimmed = freed
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def _settle(self) -> None:
        before, self.reserved = self.reserved, _total(self._claims)
        self._released += max(0, before - self.reserved)
        pinned = {id(value) for claim in self._claims for value, _ in claim.pins.values()}
        self._cache.squeeze(self.limit + self._headroom - self.reserved, pinned)
        self._changed.notify_all()


def _total(claims: set[_Claim]) -> int:
    pins = {id(value): nbytes for claim in claims for value, nbytes in claim.pins.values()}
    return sum(pins.values()) + sum(sum(claim.parts.values()) for claim in claims)


def _mib(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.0f} MiB"

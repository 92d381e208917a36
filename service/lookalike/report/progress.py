"""A line on stderr that says how far long work has come, for a person who is watching."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lookalike.specs.keywords import Progress

_QUIET_SECONDS = 1.0
_WIDTH = 24


@contextmanager
def shown(what: str, progress: Progress | bool | None) -> Iterator[Progress]:
    """The caller's own callback, or a bar: by default only in a terminal or a notebook."""
    if callable(progress):
        yield progress
        return
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    wanted = watched if progress is None else progress
    start, line = time.monotonic() + (0 if progress else _QUIET_SECONDS), ""

    def draw(share: float) -> None:
        nonlocal line
        text = f"{what} [{'#' * int(share * _WIDTH):<{_WIDTH}}] {share:4.0%}"
        if wanted and text != line and time.monotonic() >= start:
            print(f"\r{(line := text)}", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

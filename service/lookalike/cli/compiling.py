"""A word to the user when Numba has to compile, which is the only slow part of a first run."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event

_NOTICE = "Compiling the search kernels for this CPU; later runs start at once."


class _Notice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, _: object) -> None:
        if not self.shown:
            self.shown = True
            print(_NOTICE, file=sys.stderr, flush=True)

    def on_end(self, _: object) -> None:
        pass


def announced() -> AbstractContextManager[Any]:
    """Inside it, the first kernel that is not in Numba's cache says so on stderr."""
    installed: AbstractContextManager[Any] = event.install_listener("numba:compile", _Notice())
    return installed

"""Numba compilation, with the options that every kernel in the package shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call; the result runs without the GIL and is cached on disk."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no writable directory for its cache.
        return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """Compile into each kernel that calls it, so that a call in a hot loop costs nothing."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def leaf(function: F) -> F:
    """For a kernel's helper that takes arrays and allocates none: it counts no references.

    Counting them costs an atomic operation per array and call, more than a distance does.
    """
    return cast(F, numba.njit(_nrt=False, forceinline=True, error_model="numpy")(function))

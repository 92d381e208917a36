"""Numba compilation, with the options that every kernel in the package shares."""

import enum
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call; the result runs without the GIL and is cached on disk.

    Numba checks only the kernel's own file, and names its cache after the function. So while it
    does, the name carries a digest of what the kernel may take from other files.
    """
    options, name = {"nogil": True, "error_model": "numpy"}, function.__qualname__
    function.__qualname__ = f"{name}_{_digest(function.__module__)}"
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no writable directory for its cache.
        return cast(F, numba.njit(**options)(function))
    finally:
        function.__qualname__ = name


def inlined(function: F) -> F:
    """Compile into each kernel that calls it, so that a call in a hot loop costs nothing."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def leaf(function: F) -> F:
    """For a kernel's helper that takes arrays and allocates none: it counts no references.

    Counting them costs an atomic operation per array and call, more than a distance does.
    """
    return cast(F, numba.njit(_nrt=False, forceinline=True, error_model="numpy")(function))


@functools.cache
def _digest(module: str) -> str:
    """Of its source, the constants that it has imported, and the compiled code, recursively."""
    parts = [_source(module), *_constants(module)]
    for value in list(vars(sys.modules[module]).values()):
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if home == module or str(home).partition(".")[0] != module.partition(".")[0]:
            continue
        if any(name in _source(home) for name in ("import numba", "from numba", __name__)):
            parts.append(_digest(home))
        elif isinstance(value, ModuleType):
            parts += _constants(home)
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


@functools.cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")


def _constants(module: str) -> Iterator[str]:
    for name, value in list(vars(sys.modules[module]).items()):
        if not name.startswith("__") and (frozen := _frozen(value)) is not None:
            yield f"{name} = {frozen}"


def _frozen(value: object) -> object:
    """What Numba would compile in for a global, or None."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple | enum.EnumType):
        return [_frozen(item) for item in cast(Any, value)]
    return repr(value) if isinstance(value, int | float | str | np.generic | enum.Enum) else None

"""Where searches run and how much they may keep, for a server and in process alike."""

import os
from typing import Literal

from pydantic import BaseModel, ByteSize, Field

from lookalike.runtime import cgroups

_ASSUMED_MEMORY = 8 * 2**30


def usable_memory() -> ByteSize:
    """The machine's memory, or a container's limit if that is lower."""
    memory = _ASSUMED_MEMORY
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return ByteSize(min(memory, cgroups.memory_bytes()))


class Compute(BaseModel):
    engine: Literal["auto", "simd", "faiss", "torch"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cache_bytes: ByteSize = Field(default_factory=lambda: ByteSize(usable_memory() // 2))

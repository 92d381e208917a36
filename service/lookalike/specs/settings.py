"""Where searches run and how much they may keep, for a server and in process alike."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ByteSize, Field

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ASSUMED_MEMORY = 8 * 2**30


def _half_the_memory() -> ByteSize:
    memory = _ASSUMED_MEMORY
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    return ByteSize(memory // 2)


class Compute(BaseModel):
    engine: Literal["auto", "simd", "faiss", "torch"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cache_bytes: ByteSize = Field(default_factory=_half_the_memory)

"""The limits on this process, as a container or a service, under Linux's cgroup v1 or v2."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def memory_bytes() -> float:
    """Infinite if there is no limit."""
    limits = [*_values("", "memory.max"), *_values("memory", "memory.limit_in_bytes")]
    return min((int(limit) for [limit] in limits if limit.isdigit()), default=math.inf)


def cpus() -> float:
    """The quota of CPU time, in CPUs; infinite if there is none."""
    quotas = [*_values("", "cpu.max"), *_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    shares = (int(quota) / int(period) for quota, period in quotas if quota.isdigit())
    return min(shares, default=math.inf)


def _values(controller: str, *names: str) -> Iterator[list[str]]:
    """The words of those files, in our group and each above it. v2 names no controller."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (_ROOT / controller / each for each in (group, *group.parents)):
                with suppress(OSError):  # a container sees only its own group, as the root
                    yield [word for name in names for word in (folder / name).read_text().split()]

import math

import pytest

from lookalike.runtime import cgroups, threads
from lookalike.specs.settings import Compute

V1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"
V1_CPU = {"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    return write


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": "4096\n", "cpu.max": "150000 100000\n"}),
        (
            "0::/a/b\n",
            {"a/memory.max": "4096", "a/b/memory.max": "max", "a/b/cpu.max": "150000 100000"},
        ),
        (V1, {"memory/memory.limit_in_bytes": "4096\n", **V1_CPU}),
        (V1, {"memory/docker/a/memory.limit_in_bytes": "4096\n", **V1_CPU}),
    ],
)
def test_the_tightest_limit_sizes_the_cache_and_the_pool(limit, monkeypatch, membership, files):
    limit(membership, files)
    monkeypatch.delenv("LOOKALIKE_THREADS", raising=False)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (Compute().cache_bytes, threads.count.__wrapped__()) == (2048, 2)


def test_no_limit_is_infinite(limit):
    assert cgroups.memory_bytes() == math.inf
    limit(V1, V1_CPU | {"cpu/cpu.cfs_quota_us": "-1", "cpu.max": "max 100000", "memory.max": "max"})
    assert (cgroups.memory_bytes(), cgroups.cpus()) == (math.inf, math.inf)

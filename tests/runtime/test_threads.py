import pytest

from lookalike.runtime import threads


def test_nested_maps_keep_their_order():
    def row(i):
        return threads.run(lambda j: 10 * i + j, range(3))

    assert threads.run(row, range(20)) == [[10 * i, 10 * i + 1, 10 * i + 2] for i in range(20)]


def test_a_failure_in_any_item_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda i: 1 / (i - 37), range(50))


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("150000 100000", 2)])
def test_a_containers_quota_caps_the_pool(tmp_path, monkeypatch, quota, most):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.delenv("LOOKALIKE_THREADS", raising=False)
    monkeypatch.setattr(threads, "_CGROUP_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.count.__wrapped__() == most

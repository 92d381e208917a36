import pytest

from lookalike.runtime import threads


def test_nested_maps_keep_their_order():
    def row(i):
        return threads.run(lambda j: 10 * i + j, range(3))

    assert threads.run(row, range(20)) == [[10 * i, 10 * i + 1, 10 * i + 2] for i in range(20)]


def test_a_failure_in_any_item_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda i: 1 / (i - 37), range(50))

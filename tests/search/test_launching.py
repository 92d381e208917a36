"""Triton's real launch path, down to a driver that records each launch and runs none."""

import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lookalike.search import Metric
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Space

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from lookalike.search.gpu import fused, ranking  # noqa: E402


class Recorder:
    """Stands in for a card of compute capability 9.0."""

    numbers = itertools.count(1000)  # Triton keeps kernels by device, so each needs a new one.

    def __init__(self):
        self.number = next(self.numbers)
        self.loaded, self.launches = [], []
        self.utils = SimpleNamespace(
            load_binary=self._load,
            unload_module=lambda _: None,
            get_device_properties=lambda _: {"max_shared_mem": 99 * 1024},
        )

    def get_current_device(self):
        return self.number

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, about, enter, leave, *arguments):
            assert len(arguments) == len(source.signature)
            if function == "pick_rows":  # The host reads its result, which must not be garbage.
                arguments[list(source.signature).index("found")].zero_()
            self.launches.append((function, (x, y, z), [described(each) for each in arguments]))

        return launch

    def _load(self, name, *_):
        self.loaded.append(name)
        return name, name, 0, 0, 1024


def described(argument):
    if not isinstance(argument, torch.Tensor):
        return argument
    assert argument.data_ptr() % 16 == 0  # The kernels were compiled for this alignment.
    return argument.dtype, argument.shape


@pytest.fixture
def card(monkeypatch):
    recorder = Recorder()
    monkeypatch.setattr(triton.runtime.driver, "_active", recorder)
    on_cuda = cache(lambda shape, _: fused._Launcher(shape, torch.device("cuda")))
    monkeypatch.setattr(fused, "_launcher", on_cuda)
    return recorder


def propose(rows, count, k):
    points, zeros = np.random.default_rng(0).normal(size=(rows, 16)), np.zeros(count, np.int64)
    queries = Queries(points, np.ones((1, 16)), np.arange(count), zeros, zeros + rows, zeros)
    space = Space(points, Metric())
    engine = fused.FusedEngine(space, "cpu")
    engine.propose(space.batch(queries, np.full(count, np.inf)), k)
    engine.rank.min_cost = 0
    engine.rank(queries, np.zeros((count, k), np.int32), Found.empty(count, k))


def test_a_direct_launch_passes_what_tritons_own_does(card):
    propose(5000, 41, 10)
    first, card.launches = card.launches, []
    propose(5000, 41, 10)
    assert card.launches == first
    assert [name for name, *_ in first] == [
        "group_minima", "pick_groups", "score_groups", "pick_rows", ranking.measure.__name__,
    ]  # fmt: skip


def test_appended_rows_and_other_batches_compile_nothing(card):
    for rows, count, k in [(128, 64, 16), (129, 33, 1), (4096, 129, 50), (300_001, 512, 200)]:
        fused._launcher.cache_clear()  # So that Triton looks each kernel up for itself.
        propose(rows, count, k)
    assert (len(card.loaded), len(card.launches)) == (5, 20)

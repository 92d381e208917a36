"""Triton's real launch path, down to a driver that records each launch and runs none."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lookalike.search import Metric
from lookalike.search.metric import Norm
from lookalike.search.queries import Found
from lookalike.search.space import Space
from tests.search.reference import as_queries

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from lookalike.search.gpu import compiling, fused, ranking  # noqa: E402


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
            if function == "pick_rows":  # The host reads them, so they must not be garbage.
                arguments[list(source.signature).index("floors")].zero_()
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
    monkeypatch.setattr(fused, "capability", lambda _: 9)
    monkeypatch.setattr(fused, "_checked", {})
    monkeypatch.setattr(fused.self_check, "check", lambda *_: None)  # Nothing runs.
    monkeypatch.setattr(fused.FusedEngine, "min_rank_cost", 0)
    monkeypatch.setattr(ranking, "_compiled", ranking._compiled.__wrapped__)
    return recorder


def search(rows, count, k):
    space = Space(np.random.default_rng(0).normal(size=(rows, 16)), Metric())
    queries = as_queries(space.rows[:count], rows)
    batch = space.batch(queries, np.full(count, np.inf))
    fused.FusedEngine(space, "cpu").answer(queries, batch, k, Found.empty(count, k))


def through_triton(monkeypatch):
    """Let Triton pick each kernel by the arguments of its launch."""

    def launcher(function, options):
        return lambda programs, *arguments: function[programs,](*arguments, **options)

    fused._checked.clear()
    for module in (compiling, ranking):
        monkeypatch.setattr(module, "Launcher", launcher)


def test_a_direct_launch_passes_what_tritons_own_does(card, monkeypatch):
    search(5000, 41, 10)
    direct, card.launches = card.launches, []
    through_triton(monkeypatch)
    search(5000, 41, 10)
    assert card.launches == direct
    assert [name for name, *_ in direct] == [
        "group_minima", "pick_groups", "score_groups", "pick_rows", "measure",
    ]  # fmt: skip


def test_kernels_compiled_ahead_serve_any_rows_and_batch(card, monkeypatch):
    fused.FusedEngine(Space(np.eye(16), Metric()), "cpu")._kernels(compiling.Shape(16, Norm.L2, 9))
    assert (len(card.loaded), card.launches) == (5, [])
    through_triton(monkeypatch)
    for rows, count, k in [(128, 64, 16), (129, 33, 1), (4096, 129, 50), (300_001, 512, 200)]:
        search(rows, count, k)
    assert (len(card.loaded), len(card.launches)) == (5, 20)

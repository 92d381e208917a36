"""Scores from many dates' losses, an array of shape (dates, moments, 5)."""

import functools
from collections.abc import Callable

import numpy as np

from lookalike.arrays import Floats
from lookalike.peers.losses import BENCHMARKS, COUNT, FIRST_BENCHMARK, MOMENTS, PEER
from lookalike.specs.peers import Scores
from lookalike.stats.comparison import r2
from lookalike.stats.significance import diebold_mariano

_ROUNDING = 1e-12  # losses this close, in proportion, are equal


def relative_mse(losses: Floats) -> Scores:
    return _each(losses, _ratio)


def r2_os(losses: Floats) -> Scores:
    return _each(losses, lambda _, peer, benchmark: r2(peer.sum(), benchmark.sum()))


def p_values(losses: Floats, overlap: int) -> Scores:
    """`overlap` is how many consecutive dates' horizons cover one period."""
    return _each(losses, functools.partial(_p_value, overlap))


def dates_won(losses: Floats) -> Scores:
    return _each(losses, lambda *sums: float((_gains(*sums) > 0).mean()))


def _each(losses: Floats, score: Callable[[Floats, Floats, Floats], float | None]) -> Scores:
    """`score(counts, peers' sums, a benchmark's sums)`, over the dates that scored anything."""
    scores: Scores = {}
    for at, moment in enumerate(MOMENTS):
        sums = losses[losses[:, at, COUNT] > 0, at].T
        scores[moment] = {
            name: score(sums[COUNT], sums[PEER], sums[place]) if sums.size else None
            for place, name in enumerate(BENCHMARKS, FIRST_BENCHMARK)
        }
    return scores


def _ratio(_: Floats, peer: Floats, benchmark: Floats) -> float | None:
    return float(peer.sum() / benchmark.sum()) if benchmark.sum() > 0 else None


def _p_value(overlap: int, counts: Floats, peer: Floats, benchmark: Floats) -> float | None:
    return diebold_mariano(_gains(counts, peer, benchmark), overlap).p_value


def _gains(counts: Floats, peer: Floats, benchmark: Floats) -> Floats:
    gains = benchmark - peer
    return np.where(np.abs(gains) > _ROUNDING * benchmark, gains / counts, 0.0)

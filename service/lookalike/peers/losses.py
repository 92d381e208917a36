"""One date's squared errors against the returns that followed."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from lookalike.arrays import Floats, Mask
from lookalike.peers import covariance
from lookalike.peers.covariance import Covariance
from lookalike.peers.estimates import PeerSet
from lookalike.peers.samples import Sample
from lookalike.specs.peers import Benchmark, Moments

MOMENTS: tuple[Moments, ...] = get_args(Moments)
BENCHMARKS: tuple[Benchmark, ...] = get_args(Benchmark)
COUNT, PEER, FIRST_BENCHMARK = range(3)  # the last axis of an array of losses

_NOTHING = [0.0] * (FIRST_BENCHMARK + len(BENCHMARKS))


@dataclass(frozen=True, eq=False)
class HoldingPeriod:
    """A whole cross-section, and its entities' returns over the horizon."""

    peer_set: PeerSet
    real: Sample
    own_weight: float

    def scored(self, k: int) -> Mask:
        """Peers and every benchmark are scored on the same entities."""
        return self.peer_set.estimated(k) & self.peer_set.seasoned & (self.real.counts > 0)

    def losses(self, k: int, covariances: bool) -> Floats:
        """(moments, 5): how many were scored, then the sums for peers and for each benchmark."""
        own, scored = self.peer_set.own, self.scored(k)
        varied = scored & (self.real.counts > 1)
        return np.array(
            [
                self._of_entities(own.mean, self.real.mean, scored, k),
                self._of_entities(own.volatility, self.real.volatility, varied, k),
                self._of_pairs(varied, k) if covariances and varied.sum() > 1 else _NOTHING,
            ]
        )

    def _of_entities(self, own: Floats, real: Floats, chosen: Mask, k: int) -> list[float]:
        peer = self.peer_set.estimate(own, k, self.own_weight)
        guesses = (peer[chosen], own[chosen], grand_mean(own), 0.0)
        return [chosen.sum(), *(np.square(real[chosen] - guess).sum() for guess in guesses)]

    def _of_pairs(self, chosen: Mask, k: int) -> list[float]:
        """Over pairs of different entities: a variance is scored as a volatility."""
        peer_set = self.peer_set
        real = Covariance.of(self.real.factors[chosen])
        zero = real.pair_products(real)
        peer, own = (
            zero - 2 * guess.pair_products(real) + guess.pair_products(guess)
            for guess in (
                covariance.estimate(estimator, peer_set, chosen, k, self.own_weight)
                for estimator in ("peer", "sample")
            )
        )
        everyone = Covariance.of(peer_set.own.factors[peer_set.seasoned])
        level, count = everyone.pair_sum() / _pairs(peer_set.seasoned), _pairs(chosen)
        grand = zero - 2 * level * real.pair_sum() + count * level**2
        return [count, *(max(total, 0.0) for total in (peer, own, grand, zero))]


def grand_mean(own: Floats) -> float:
    """The average own estimate, of all who have one, whether or not they survive."""
    known = own[~np.isnan(own)]
    return float(known.mean()) if len(known) else np.nan


def _pairs(chosen: Mask) -> int:
    count = int(chosen.sum())
    return count * (count - 1) // 2

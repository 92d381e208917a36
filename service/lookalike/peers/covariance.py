"""Covariance matrices as F F' plus a diagonal, so that nothing need be entities by entities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Mask
from lookalike.peers.estimates import PeerSet
from lookalike.specs.peers import Estimator

_NEGLIGIBLE = 1e-10  # of the average variance


@dataclass(frozen=True, eq=False)
class Covariance:
    """`factors @ factors.T + diag(specific)`. Nothing in `specific` is negative."""

    factors: Floats  # (entities, rank), with a rank of at most the entities
    specific: Floats

    @classmethod
    def of(cls, factors: Floats, variances: Floats | None = None) -> Self:
        """With `variances` on the diagonal, which are at least what the factors put there."""
        if factors.shape[1] > len(factors):
            factors = np.asarray(np.linalg.qr(factors.T, mode="r")).T
        if variances is None:
            return cls(factors, np.zeros(len(factors)))
        return cls(factors, np.maximum(variances - _squares(factors), 0))

    @property
    def variances(self) -> Floats:
        return _squares(self.factors) + self.specific

    def dense(self) -> Floats:
        matrix = self.factors @ self.factors.T
        np.fill_diagonal(matrix, self.variances)
        return matrix

    def risk(self, weights: Floats) -> float:
        """A portfolio's variance."""
        return float(np.square(weights @ self.factors).sum() + self.specific @ np.square(weights))

    def solve(self, sides: Floats) -> Floats:
        """The inverse times (entities, any), by Woodbury's identity.

        With no specific variance the matrix may be singular, and this is its pseudo-inverse.
        """
        floor = _NEGLIGIBLE * self.variances.mean()
        if (self.specific <= floor).all():
            values, vectors = np.linalg.eigh(self.factors.T @ self.factors)
            kept = values > floor
            basis = self.factors @ (vectors[:, kept] / values[kept])
            return np.asarray(basis @ (basis.T @ sides))
        inverse = 1 / np.maximum(self.specific, floor)[:, None]
        scaled = self.factors * inverse
        core = np.eye(scaled.shape[1]) + self.factors.T @ scaled
        return np.asarray(inverse * sides - scaled @ np.linalg.solve(core, scaled.T @ sides))

    def pair_sum(self) -> float:
        """The sum of the entries above the diagonal."""
        return float(np.square(self.factors.sum(axis=0)).sum() - _squares(self.factors).sum()) / 2

    def pair_products(self, other: "Covariance") -> float:
        """The sum, above the diagonal, of this matrix's entries times the other's."""
        whole = np.square(self.factors.T @ other.factors).sum()
        return float(whole - _squares(self.factors) @ _squares(other.factors)) / 2


def estimate(
    estimator: Estimator, peer_set: PeerSet, chosen: Mask, k: int, own_weight: float
) -> Covariance:
    """Of the chosen entities, each of which is among those that `covered` gives."""
    own = peer_set.own.factors[peer_set.asked[chosen]]
    if estimator == "sample":
        return Covariance.of(own)
    if estimator == "ledoit_wolf":
        return ledoit_wolf(own[:, ~np.isnan(peer_set.own.returns).all(axis=1)])
    variances = np.square(peer_set.own.volatility)
    peers = peer_set.average(peer_set.own.factors, k)[chosen]
    # A new listing has no history to blend in, so its peers' stands in for it.
    own = np.where(peer_set.seasoned[chosen, None], own, peers)
    peer = _mix(peers, own, own_weight), peer_set.estimate(variances, k, own_weight)[chosen]
    if estimator == "peer":
        return Covariance.of(*peer)
    variances = peer_set.estimate(variances, k, 1.0)[chosen]
    ratios = np.divide(variances, peer[1], out=np.zeros(len(own)), where=peer[1] > 0)
    return Covariance.of(_mix(peer[0] * np.sqrt(ratios)[:, None], own, 0.5), variances)


def covered(estimator: Estimator, peer_set: PeerSet, k: int) -> Mask:
    """The entities for which the estimator has a covariance."""
    return peer_set.estimated(k) if estimator in ("peer", "blend") else peer_set.seasoned


def ledoit_wolf(factors: Floats) -> Covariance:
    """Shrink towards a multiple of the identity (Ledoit and Wolf, 2004), as scikit-learn does."""
    size, periods = factors.shape
    scaled = factors * np.sqrt((periods - 1) / periods)  # the paper divides by all the periods
    sample = Covariance.of(scaled)
    level = sample.variances.mean()
    norm = np.square(sample.factors.T @ sample.factors).sum()
    spread = norm - size * level**2
    noise = np.square(_squares(scaled.T)).sum() - norm / periods
    shrinkage = min(max(noise, 0) / spread, 1.0) if spread > 0 else 0.0
    return Covariance(sample.factors * np.sqrt(1 - shrinkage), np.full(size, shrinkage * level))


def _mix(first: Floats, second: Floats, share: float) -> Floats:
    """The factors of the covariance that takes `share` from the second."""
    return np.hstack([first * np.sqrt(1 - share), second * np.sqrt(share)]) if share else first


def _squares(factors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", factors, factors))

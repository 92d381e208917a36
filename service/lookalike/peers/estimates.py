"""One cross-section's peers and estimates: the path that single dates and studies share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints, Mask
from lookalike.peers.nearest import nearest
from lookalike.peers.panel import CrossSections
from lookalike.peers.periods import Lookback
from lookalike.peers.samples import Sample
from lookalike.runtime.jit import kernel
from lookalike.search import Backend, Neighbors
from lookalike.specs.peers import Coverage


@dataclass(frozen=True, eq=False)
class PeerSet:
    """One search, whose first k columns serve any smaller k.

    `own` covers the whole cross-section. The other arrays follow `asked`.
    """

    own: Sample
    asked: Ints  # places in the cross-section
    found: Neighbors  # its rows are such places too
    gaps: Ints  # how many features each lacks
    featureless: Mask
    ungrouped: Mask

    @classmethod
    def of(
        cls,
        panel: CrossSections,
        period: int,
        lookback: Lookback,
        k: int,
        backend: Backend,
        asked: Ints | None = None,
    ) -> Self:
        returns = panel.returns_of(period, period - lookback.window + 1, period)
        own, values = Sample.of(returns, lookback.min_periods), panel.features(period)
        groups = None if panel.groups is None else panel.groups[panel.span(period)]
        gaps = _gaps(values)
        distance, candidates = panel.columns.distance, ~np.isnan(own.mean)
        found = nearest(values, distance, candidates, groups, asked, k, backend)
        asked = np.arange(len(gaps)) if asked is None else asked
        ungrouped = np.zeros(len(asked), np.bool_) if groups is None else groups[asked] < 0
        return cls(own, asked, found, gaps[asked], gaps[asked] == len(values), ungrouped)

    @property
    def seasoned(self) -> Mask:
        """Which have an own estimate."""
        return ~np.isnan(self.own.mean[self.asked])

    def estimated(self, k: int) -> Mask:
        """Which have k peers."""
        return self.found.counts >= k

    def average(self, own: Floats, k: int) -> Floats:
        """A times `own`, of shape (entities,) or (entities, any). NaN with fewer than k peers."""
        out = _average(
            own[:, None] if own.ndim == 1 else own, self.found.rows, self.found.counts, k
        )
        return out.reshape(len(out), *own.shape[1:])

    def estimate(self, own: Floats, k: int, own_weight: float) -> Floats:
        """The peers' average of one own estimate, blended with the entity's if it has one."""
        peers = self.average(own, k)
        if not own_weight:
            return peers
        blend = (1 - own_weight) * peers + own_weight * own[self.asked]
        return np.where(self.seasoned, blend, peers)

    def coverage(self, k: int) -> Coverage:
        estimated = self.estimated(k)
        return Coverage(
            entities=len(estimated),
            estimated=int(estimated.sum()),
            no_group=int(self.ungrouped.sum()),
            too_few_peers=int((~estimated & ~self.ungrouped).sum()),
            short_history=int((estimated & ~self.seasoned).sum()),
            no_features=int((estimated & self.featureless).sum()),
            filled_cells=int(self.gaps.sum()),
        )


@kernel
def _gaps(values: Floats) -> Ints:
    gaps = np.zeros(values.shape[1], np.int64)
    for line in values:
        for i in range(len(line)):
            gaps[i] += line[i] != line[i]
    return gaps


@kernel
def _average(own: Floats, peers: Ints, counts: Ints, k: int) -> Floats:
    out = np.zeros((len(peers), own.shape[1]))
    for i in range(len(peers)):
        for j in range(k if counts[i] >= k else 0):
            for column in range(own.shape[1]):
                out[i, column] += own[peers[i, j], column]
        for column in range(own.shape[1]):
            out[i, column] = out[i, column] / k if counts[i] >= k else np.nan
    return out

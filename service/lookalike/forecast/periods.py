"""How much independent history a fold has, and so how many neighbours its forecasts may take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.arrays import NEVER, Ints
from lookalike.forecast.history import History
from lookalike.specs.models import ModelSpec
from lookalike.tables.spans import shift

MAX_K = 1024
_MAX_K_ACROSS_ENTITIES = 400
_MAX_K_SPACED = 32  # each is a separate episode, and is picked from many times as many rows
_SAMPLE = np.arange(1, 16)  # the rows back from a fold's end that tell its labels' length


@dataclass(frozen=True, eq=False)
class Periods:
    """A *period* is a distinct time at which rows became usable."""

    history: History

    @cached_property
    def starts(self) -> Ints:
        """The first position of each."""
        usable_at = self.history.usable_at
        return np.flatnonzero(np.r_[True, usable_at[1:] != usable_at[:-1]])

    def numbers(self, positions: Ints) -> Ints:
        """The period of each position."""
        return self.starts.searchsorted(positions, side="right") - 1

    def overlaps(self, stops: Ints) -> Ints:
        """How many periods a label spans, among the last rows before each of these positions."""
        usable_at = self.history.usable_at
        stops = np.minimum(stops, usable_at.searchsorted(NEVER))
        sample = np.maximum(stops[:, None] - _SAMPLE, 0)
        begun = usable_at.searchsorted(self.history.times[sample], side="right")
        spans = np.sort(self.numbers(sample) - self.numbers(begun) + 1)
        return np.asarray(np.maximum(spans[:, len(_SAMPLE) // 2], 1))

    def widest(self, lo: Ints, hi: Ints, spec: ModelSpec) -> Ints:
        """The largest k for folds of these rows. It grows as the root of their number, and is
        larger when labels overlap, since neighbouring bars then repeat each other.
        """
        rows, periods = hi - lo, self.numbers(hi - 1) - self.numbers(lo) + 1
        repeats = self.overlaps(hi) ** 0.4
        along = 2 * np.sqrt(periods) * repeats
        across = np.minimum(2 * np.sqrt(rows), _MAX_K_ACROSS_ENTITIES)
        k = np.minimum(np.maximum(along, across), rows / (2 + 4 * spec.spacing))
        if spec.episodes:  # About three quarters of the history can be packed with them.
            length, times = shift(np.zeros(1, np.int64), spec.episodes), self.history.times
            k = np.minimum(k, (times[hi - 1] - times[lo]) / (2 * length))
        most = _MAX_K_SPACED if spec.spacing or spec.episodes else MAX_K
        return np.asarray(np.clip(k, 1, most), np.int64)

"""Choosing among a grid's candidates at each cutoff, from the labels known by then."""

import numpy as np

from lookalike.arrays import Floats
from lookalike.backtest.period import Period
from lookalike.backtest.walk import Record
from lookalike.forecast import Fitted
from lookalike.stats.losses import Losses


class Tuner:
    """Is given the chunks in order of time, and keeps sums, not every candidate's forecasts.

    A default start moves as later rows arrive. So that the picks do not move with it, they also
    learn from the warm-up before it.
    """

    def __init__(self, fitted: Fitted, period: Period, candidates: int) -> None:
        positions = np.concatenate([period.warm_up, period.positions])
        self._usable_at = fitted.history.usable_at
        times = np.unique(fitted.history.times[positions])
        self._cutoffs = np.unique(fitted.schedule.locate(times).cutoffs)
        # By the first cutoff at which a row's label is usable; the last slot is for none.
        self._losses = np.zeros((candidates, len(self._cutoffs) + 1))
        self._scored = np.zeros_like(self._losses)  # the same without the warm-up
        self._first = len(self._cutoffs)  # the first cutoff with a label to learn from
        self._parts: list[Losses] = []
        self.answered = np.zeros(candidates, np.int64)
        self.picked = np.zeros(candidates, np.int64)

    def warm_up(self, record: Record, candidates: list[Losses]) -> None:
        """Learn from rows that are not scored."""
        self._learn(record, _filled(record, candidates), self._losses)

    def add(self, record: Record, candidates: list[Losses]) -> None:
        """A label usable at a row's cutoff is of an earlier row, so it has been added by then."""
        self.answered += [np.count_nonzero(losses.answered) for losses in candidates]
        candidates = _filled(record, candidates)
        self._learn(record, candidates, self._losses, self._scored)

        folds = self._cutoffs.searchsorted(record.cutoffs)
        best = self._losses[:, : folds.max(initial=0) + 1].cumsum(axis=1).argmin(axis=0)
        picks = np.where(folds >= self._first, best[folds], -1)
        tuned = record.model
        for pick in np.unique(picks[picks >= 0]):
            tuned = candidates[pick].where(picks == pick, tuned)
            self.picked[pick] += np.count_nonzero(picks == pick)
        self._parts.append(tuned)

    def tuned(self) -> Losses:
        """The chosen candidates' forecasts; the model's own until a forecast's label was usable."""
        return Losses.joined(self._parts)

    def totals(self) -> list[float]:
        """Each candidate's total over the scored rows."""
        return [float(total) for total in self._scored.sum(axis=1)]

    def _learn(self, record: Record, candidates: list[Losses], *sums: Floats) -> None:
        slots = self._cutoffs.searchsorted(self._usable_at[record.positions])
        self._first = int(slots.min(initial=self._first))
        for table in sums:
            for totals, losses in zip(table, candidates, strict=True):
                np.add.at(totals, slots, losses.loss)  # one by one, so chunking changes no rounding


def _filled(record: Record, candidates: list[Losses]) -> list[Losses]:
    """Where a candidate has no forecast, it takes the benchmark's."""
    return [losses.where(losses.answered, record.benchmarks["mean"]) for losses in candidates]

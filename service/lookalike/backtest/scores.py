"""Losses to scores: errors, and comparisons with the benchmarks over all rows and by year."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.specs.backtests import Accuracy, Scores, Year
from lookalike.stats.comparison import finite, r2
from lookalike.stats.losses import Losses, qlike
from lookalike.stats.significance import diebold_mariano

_MIN_PROBABILITY = 1e-3  # else one outcome that no neighbour had would make the log loss infinite
_TYPICAL = 0.9  # the quantile of the labels' lengths that the tests allow for


@dataclass(frozen=True, eq=False)
class Scorer:
    """The outcomes and benchmarks of the scored rows, which are in order of time."""

    targets: Floats
    benchmarks: dict[str, Losses]
    times: Ints  # (t,) distinct
    starts: Ints  # (t,) each time's first row
    overlap: int
    of_volatility: bool

    @classmethod
    def of(
        cls,
        times: Ints,
        known_at: Ints,
        targets: Floats,
        benchmarks: dict[str, Losses],
        of_volatility: bool,
    ) -> Self:
        new = np.r_[True, times[1:] != times[:-1]]
        spans = (times[new].searchsorted(known_at) - (np.cumsum(new) - 1))[known_at != NEVER]
        overlap = int(np.quantile(spans, _TYPICAL, method="higher")) if len(spans) else 1
        return cls(
            targets, benchmarks, times[new], np.flatnonzero(new), max(1, overlap), of_volatility
        )

    def scores(self, losses: Losses) -> Scores:
        pairs = self._losses(losses)
        tests = {
            name: diebold_mariano(self.by_time(other - own), self.overlap)
            for name, (own, other) in pairs.items()
        }
        return Scores(
            **self.accuracy(losses).model_dump(),
            r2_os={name: r2(own.sum(), other.sum()) for name, (own, other) in pairs.items()},
            p_value={name: test.p_value for name, test in tests.items()},
            dm_statistic={name: test.statistic for name, test in tests.items()},
        )

    def by_time(self, values: Floats) -> Floats:
        """The mean of each time's rows."""
        return np.add.reduceat(values, self.starts) / np.diff(self.starts, append=len(values))

    def accuracy(self, losses: Losses) -> Accuracy:
        values, targets = losses.prediction, self.targets
        if self.benchmarks["mean"].probability is None:
            return Accuracy(
                rmse=finite(math.sqrt(losses.loss.mean())),
                mae=finite(np.abs(values - targets).mean()),
                hit_rate=float(np.mean((values > 0) == (targets > 0))) if values.any() else None,
                qlike=finite(qlike(values, targets)) if self.of_volatility else None,
            )
        accuracy = float(np.mean(values == targets))
        if losses.probability is None:
            return Accuracy(accuracy=accuracy)
        log_loss = -np.log(np.maximum(losses.probability, _MIN_PROBABILITY)).mean()
        return Accuracy(accuracy=accuracy, brier=losses.loss.mean(), log_loss=log_loss)

    def by_year(self, losses: Losses) -> list[Year]:
        calendar = self.times.astype("datetime64[us]").astype("datetime64[Y]").astype(np.int64)
        years, firsts = np.unique(calendar + 1970, return_index=True)
        starts = self.starts[firsts]
        sizes = np.diff(starts, append=len(self.targets))
        scores = {
            name: list(map(r2, np.add.reduceat(own, starts), np.add.reduceat(other, starts)))
            for name, (own, other) in self._losses(losses).items()
        }
        return [
            Year(year=year, rows=size, r2_os={name: values[i] for name, values in scores.items()})
            for i, (year, size) in enumerate(zip(years.tolist(), sizes.tolist(), strict=True))
        ]

    def _losses(self, losses: Losses) -> dict[str, tuple[Floats, Floats]]:
        """Its losses and each benchmark's. One without probabilities is compared on misses."""
        plain = (
            losses
            if losses.probability is None
            else Losses.of_choices(losses.prediction, self.targets)
        )
        return {
            name: ((plain if other.probability is None else losses).loss, other.loss)
            for name, other in self.benchmarks.items()
        }

"""The mean of a value over each query's whole range: the historical benchmark."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import Layout
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.neighborhoods import Neighborhoods
from lookalike.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class RunningTotals:
    """Sums of a group's earlier values, so that no later row changes a mean's rounding."""

    layout: Layout
    values: Floats
    totals: Floats  # (n, 2): the sum before each value, and its rounding error

    @classmethod
    def of(cls, fitted: Fitted, values: Floats) -> Self:
        """`values` are by position in `fitted.history`."""
        arranged = fitted.layout.arrange(values)
        return cls(fitted.layout, arranged, _accumulate(arranged, fitted.layout.group_starts()))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.totals.nbytes

    def means(self, found: Neighborhoods) -> Floats:
        """Over each query's range, within its group; NaN if that is empty."""
        lo, hi = self.layout.ranges(found.ranges.lo, found.ranges.hi, found.batch.groups)
        parts = self.totals[hi - 1] - self.totals.take(lo, axis=0, mode="clip")
        sums = parts[:, 0] + (parts[:, 1] + self.values[hi - 1])
        return np.where(hi > lo, sums / np.maximum(hi - lo, 1), np.nan)


def mean_targets(found: Neighborhoods) -> Floats:
    """The mean target over each query's range."""
    fitted = found.folds.fitted
    totals = fitted.cache.get(
        (fitted.token, "totals"), lambda: RunningTotals.of(fitted, fitted.history.targets)
    )
    return totals.means(found)


@kernel
def _accumulate(values: Floats, starts: Ints) -> Floats:
    out = np.empty((len(values), 2))
    for group in range(len(starts) - 1):
        total = error = 0.0
        for i in range(starts[group], starts[group + 1]):
            out[i, 0], out[i, 1] = total, error
            grown = total + values[i]
            added = grown - total  # Knuth's two-sum recovers exactly what `grown` lost
            error += (total - (grown - added)) + (values[i] - added)
            total = grown
    return out

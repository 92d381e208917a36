"""Whether the stated uncertainty was right: the quantiles' coverage, the votes' reliability."""

import numpy as np

from lookalike.arrays import Floats
from lookalike.backtest.walk import Record
from lookalike.specs.backtests import Classes, Reliability

_BANDS = 10


def coverage(record: Record, targets: Floats, levels: list[float]) -> dict[str, float]:
    """By level, the share of outcomes at or below that quantile."""
    return {
        str(level): float(np.mean(targets <= record.details[f"quantile_{level}"]))
        for level in sorted(levels)
    }


def band_coverage(record: Record, targets: Floats, levels: list[float]) -> float | None:
    """The share of outcomes from the lowest quantile to the highest, both included."""
    if min(levels) == max(levels):
        return None
    low, high = (record.details[f"quantile_{end(levels)}"] for end in (min, max))
    return float(np.mean((low <= targets) & (targets <= high)))


def classes(record: Record, targets: Floats, names: list[str]) -> Classes:
    """With two classes the second's probability is checked, and with more the winner's."""
    winners, count = record.model.prediction, len(names)
    confusion = np.bincount((targets * count + winners).astype(np.int64), minlength=count**2)
    shares = [record.details[f"probability_{name}"] for name in names]
    if count == 2:
        checked, stated, true = names[1], shares[1], targets == 1
    else:
        checked, stated, true = None, np.max(shares, axis=0), targets == winners
    return Classes(
        names=names,
        confusion=confusion.reshape(count, count).tolist(),
        reliability_of=checked,
        reliability=_reliability(stated, true.astype(np.float64)),
    )


def _reliability(stated: Floats, true: Floats) -> list[Reliability]:
    bands = np.minimum(stated * _BANDS, _BANDS - 1).astype(np.int64)
    totals = zip(*(np.bincount(bands, values) for values in (None, stated, true)), strict=True)
    return [
        Reliability(probability=said / rows, frequency=came / rows, rows=rows)
        for rows, said, came in totals
        if rows
    ]

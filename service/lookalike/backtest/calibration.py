"""Whether the stated uncertainty was right: the quantiles' coverage, the votes' reliability."""

from typing import Any

import numpy as np

from lookalike.arrays import Floats
from lookalike.backtest.scores import Scorer
from lookalike.backtest.walk import Record
from lookalike.specs.backtests import Classes, Reliability
from lookalike.stats.comparison import finite
from lookalike.stats.losses import pinball
from lookalike.stats.significance import coverage_p_value

_BANDS = 10


def ranges(record: Record, scorer: Scorer, levels: list[float]) -> dict[str, Any]:
    """How often outcomes were at or below each quantile, and from the lowest to the highest."""
    targets = scorer.targets
    quantiles = {level: record.details[f"quantile_{level}"] for level in sorted(levels)}
    hits = {str(level): (level, targets <= values) for level, values in quantiles.items()}
    if (low := min(levels)) < (high := max(levels)):
        hits["band"] = high - low, (quantiles[low] <= targets) & (targets <= quantiles[high])
    coverage = {name: float(hit.mean()) for name, (_, hit) in hits.items()}
    losses = [pinball(values, targets, level).mean() for level, values in quantiles.items()]
    return {
        "band_coverage": coverage.pop("band", None),
        "coverage": coverage,
        "coverage_p_value": {
            name: coverage_p_value(
                scorer.by_time(hit.astype(float)), len(hit), level, scorer.overlap
            )
            for name, (level, hit) in hits.items()
        },
        "pinball": finite(float(np.mean(losses))),
    }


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

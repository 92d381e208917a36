"""A forecaster against a benchmark: out-of-sample R2, and the one rule for who won."""

import math
from typing import Literal

LEVEL = 0.05  # a p-value below this counts as evidence
_TIE = 5e-4  # an R2 that prints as 0.000

Standing = Literal["win", "lead", "tie", "loss"]  # a lead could be luck


def standing(r2: float | None, p_value: float | None) -> Standing:
    """R2 is None against a benchmark that made no error, which cannot be beaten."""
    if r2 is not None and r2 > 0 and p_value is not None and p_value < LEVEL:
        return "win"
    if r2 is None or abs(r2) <= _TIE:
        return "tie"
    return "lead" if r2 > 0 else "loss"


def r2(loss: float, benchmark_loss: float) -> float | None:
    """The share of the benchmark's loss that was avoided; None if it had none."""
    return finite(1 - float(loss) / float(benchmark_loss)) if benchmark_loss > 0 else None


def finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if value is not None and math.isfinite(value) else None

"""Labels from a target whose cells describe their own rows' periods. Arrays are by `row`."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.returns import WHOLE, sums_ahead
from lookalike.features.timeline import Timeline, take
from lookalike.specs.models import Accumulate, ReturnsUnit
from lookalike.specs.times import Span
from lookalike.tables.spans import shift


def last_rows(timeline: Timeline, horizon: int | Span) -> Ints:
    """The row at which each label ends, or -1."""
    if isinstance(horizon, int):
        return timeline.step(horizon)
    rows, times = timeline.after(horizon), timeline.times
    due = shift(times, horizon) <= times.max()
    if 2 * (rows[due] < 0).sum() > due.sum():
        raise InvalidInputError(
            f"A trailing target is read from the row exactly {horizon} later, but most rows "
            "have none; give `horizon` as a number of rows."
        )
    ends = timeline.bars[rows]
    return np.where(ends - timeline.bars <= timeline.unbroken[ends], rows, -1)


def check_one_row(timeline: Timeline, ends: Ints, horizon: int | Span, target: str) -> None:
    """Without `accumulate`, a label must be one cell."""
    if isinstance(horizon, int):
        several = horizon > 1
    else:
        several = bool((timeline.bars[ends] - timeline.bars > 1)[ends >= 0].any())
    if several:
        raise InvalidInputError(
            f"A horizon of {horizon} covers several rows of the trailing target {quoted(target)}; "
            "set `accumulate` to 'compound' for simple returns, 'sum' for log returns or flows, "
            "or 'last' for the last row's cell alone."
        )


def accumulated(
    values: Floats, timeline: Timeline, ends: Ints, how: Accumulate | None, unit: ReturnsUnit | None
) -> Floats:
    """Each label from the cells after its row, through its end. A return keeps its unit."""
    if how in (None, "last"):
        return take(values, ends)
    order = timeline.by_entity
    bars = np.where(ends >= 0, timeline.bars[ends], -1)[order]
    if how == "sum":
        return timeline.by_row(sums_ahead(values[order], bars))
    whole = WHOLE[unit or "fraction"]
    with np.errstate(all="ignore"):
        return timeline.by_row(whole * np.expm1(sums_ahead(np.log1p(values[order] / whole), bars)))

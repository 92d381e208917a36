"""A column of returns: its unit, and its total over several rows."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.timeline import Timeline
from lookalike.runtime.jit import kernel
from lookalike.specs.models import ReturnsUnit
from lookalike.specs.times import DAY, day

WHOLE: dict[ReturnsUnit, float] = {"fraction": 1.0, "percent": 100.0}

_SAMPLE = 20
# A day's usual move is about 0.01 as a fraction and 0.5 in percent. Moves grow with the root of
# a bar's length, and the line between the two units with them.
_DAILY_LINE, _HIGHEST_LINE = 0.07, 0.5
_DOUBT = 2  # the factor either side of the line within which the user is asked


def unit_of(values: Floats, name: str, timeline: Timeline) -> ReturnsUnit:
    """Judged from the first times alone, so that no later row changes an answer."""
    sample, gaps = _first(values, timeline)
    if len(sample) == 0 or len(gaps) == 0:
        return "fraction"
    usual = float(np.median(np.abs(values[sample])))
    line = min(_DAILY_LINE * np.sqrt(np.median(gaps) / DAY), _HIGHEST_LINE)
    if line / _DOUBT < usual < line * _DOUBT:
        if values[sample].min() < -1:
            return "percent"
        raise InvalidInputError(
            f"The first returns in {quoted(name)} are about {usual:.2g} in size, which could be a "
            "fraction or a percentage; set `returns_unit` to 'fraction' or 'percent'."
        )
    return "percent" if usual > line else "fraction"


def _first(values: Floats, timeline: Timeline) -> tuple[Ints, Ints]:
    """The rows of the first moves, and the gaps between an entity's rows up to then."""
    size = 64
    while True:
        size *= 16
        rows = timeline.by_time[:size]
        moves = rows[np.abs(values[rows]) > 0][:_SAMPLE]
        own = rows[np.argsort(timeline.entities[rows], kind="stable")]
        follows = np.flatnonzero(np.diff(timeline.entities[own]) == 0)
        if size >= len(values) or (len(moves) == _SAMPLE and len(follows)):
            break
    starts, ends = timeline.times[own[follows]], timeline.times[own[follows + 1]]
    if len(moves) == 0 or len(follows) == 0:
        return moves, follows
    until = max(timeline.times[moves[-1]], ends.min())
    return moves, (ends - starts)[ends <= until]


def check_losses(
    values: Floats, name: str, unit: ReturnsUnit, timeline: Timeline, cutoff: int
) -> None:
    """A loss of more than everything is a wrong unit, or a code for a missing value."""
    rows = np.flatnonzero((values < -WHOLE[unit]) & (timeline.times <= cutoff))
    if len(rows):
        first = rows[timeline.times[rows].argmin()]
        other = "set `returns_unit` to 'percent', or " if unit == "fraction" else ""
        raise InvalidInputError(
            f"{quoted(name)} holds {values[first]:g} on {day(timeline.times[first])}, a loss of "
            f"over 100% (in {len(rows):,} rows); {other}read such a code as empty with "
            f"missing={values[first]:g}."
        )


@kernel
def sums_ahead(values: Floats, ends: Ints) -> Floats:
    """The sum of `values[i + 1 : ends[i] + 1]`; NaN where the end is -1.

    A window is a tail of one block and the values since. Nothing is subtracted, so a missing or
    huge value spoils only the windows that hold it.
    """
    out, tails = np.full(len(values), np.nan), np.empty(len(values))
    block_end, reached, since = -1, -1, 0.0
    for i, end in enumerate(ends):
        if end <= i:
            continue
        if i >= block_end or end < reached:
            block_end, reached, since, tails[end] = end, end, 0.0, values[end]
            for j in range(end - 1, i, -1):
                tails[j] = tails[j + 1] + values[j]
        while reached < end:
            reached += 1
            since += values[reached]
        out[i] = tails[i + 1] + since
    return out

"""The price level that market states are derived from. Arrays are by entity, then time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.flaws import JUMP, NOT_POSITIVE, Flaws
from lookalike.features.returns import WHOLE
from lookalike.features.timeline import Timeline
from lookalike.runtime.jit import kernel
from lookalike.specs.models import ReturnsUnit, States
from lookalike.specs.times import DAY
from lookalike.tables.readers.conventions import is_adjusted

_SPLIT = 1.8  # a 2-for-1 split on a day when the price also rose by a tenth
_CHANGE_OF_UNIT = 50.0  # pence for pounds, which vendors' adjusted prices suffer too
# Usual moves make a jump, for bars of up to a week and for longer ones. Real stocks have lost 18
# usual moves in a month.
_FAR, _FAR_FOR_LONG_BARS = 10.0, 20.0
_LONG_BAR = 16 * DAY  # longer than any closure
_FIRST_MOVE, _FIRST_LONG_MOVE = 0.05, 0.15  # stand in for the usual one until there are some
_MEMORY = 63  # bars


@dataclass(frozen=True, eq=False)
class AdjustedPrices:
    """Later prices are adjusted to earlier ones, so that a split changes nothing before it."""

    values: Floats
    flaws: dict[int, tuple[Ints, Floats]]  # as `Flaws.of` takes them

    @classmethod
    def of(
        cls,
        given: Floats,
        states: States,
        unit: ReturnsUnit | None,
        timeline: Timeline,
        cutoff: int,
    ) -> Self:
        """`given` is `states.column`, by `row`. Rows after `cutoff` cause no error."""
        prices, ages = given[timeline.by_entity], timeline.unbroken
        if states.returns:
            prices = _compounded(1 + prices / WHOLE[unit or "fraction"], ages)
        bad = np.flatnonzero(prices <= 0)
        flaws = {NOT_POSITIVE: (bad, prices[bad])}
        if states.jumps == "keep":
            return cls(prices, flaws)
        if len(bad):
            _check_not_returns(prices[timeline.ordered_times <= cutoff], states.column)
        trusted = is_adjusted(states.column) and states.jumps is None
        ratios = _jumps(
            prices, timeline.ordered_times, ages, _CHANGE_OF_UNIT if trusted else _SPLIT
        )
        jumps = np.flatnonzero(ratios != 1)
        if len(jumps) == 0:
            return cls(prices, flaws)
        flaws[JUMP] = jumps, ratios[jumps]
        if states.jumps is None and (named := Flaws.of(timeline, flaws, cutoff).listed(JUMP)):
            raise InvalidInputError(
                f"{quoted(states.column)} moves in one bar as it would at a split or a change of "
                f"unit: {named}. Use prices that are adjusted for splits, or set `states.jumps` "
                "to 'ignore' to take such moves out, or to 'keep' if they are real."
            )
        return cls(prices / _compounded(ratios, ages), flaws)


def _check_not_returns(prices: Floats, name: str) -> None:
    """Returns are often negative, and change size from one row to the next."""
    share, sizes = (prices < 0).sum() / max(1, len(prices)), np.abs(prices)
    if share > 0.1 and (sizes[1:] > 1.5 * sizes[:-1]).sum() > 0.15 * len(prices):
        raise InvalidInputError(
            f"{quoted(name)} holds returns, not prices: {share:.0%} of its values are negative. "
            "Name it as `states.returns` in place of `states.price`."
        )


@kernel
def _compounded(ratios: Floats, ages: Ints) -> Floats:
    """The running product since each break. One that is missing or 0 is passed over after."""
    out, level = np.empty(len(ratios)), 1.0
    for i, ratio in enumerate(ratios):
        out[i] = ratio * (level if ages[i] else 1.0)
        level = out[i] if 0 < out[i] < np.inf else level if ages[i] else 1.0
    return out


@kernel
def _jumps(prices: Floats, times: Ints, ages: Ints, least: float) -> Floats:
    """Each jump's price over the one before it; 1 for other bars."""
    out = np.ones(len(prices))
    before = usual = np.nan
    moves = 0
    for i, price in enumerate(prices):
        if ages[i] == 0:
            before, moves = np.nan, 1
        if not 0 < price < np.inf:
            continue
        high, low = max(price, before), min(price, before)
        if before == before:
            long = times[i] - times[i - 1] >= _LONG_BAR
            far = _FAR_FOR_LONG_BARS if long else _FAR
            if moves == 1:
                usual = _FIRST_LONG_MOVE if long else _FIRST_MOVE
            if high >= least * low and np.log(high / low) >= far * usual:
                out[i] = price / before
            else:
                moves = min(moves + 1, _MEMORY)
                usual += (2 * (high - low) / (high + low) - usual) / moves  # nearly the log move
        before = price
    return out

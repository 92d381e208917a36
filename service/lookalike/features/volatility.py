"""States that are free of scale, and the volatility that is their unit.

They rest on exponentially weighted means of absolute moves, which one jump upsets far less than it
does a mean of squares. Each reads only its own entity's bars up to its own.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime.jit import kernel
from lookalike.specs.times import DAY

UNIT = "log_volatility"
_NAME = re.compile(rf"{UNIT}|weekday|clock_sin|clock_cos|(ewma|surge|trend)_[1-9][0-9]{{0,7}}")
_WARM_UP = 21  # bars
_RECENT, _USUAL = 20, 250  # half-lives, in bars
_FLOOR = 0.1  # of the usual move: a stale price is not a riskless one
_TO_DEVIATION = np.sqrt(np.pi / 2)  # from a normal variable's mean absolute value
_WIDEST_RANGE = np.log(10)  # a high of ten times the low is a bad tick
_NARROWEST_RANGE = 1e-6  # less is rounding, in bars that hold only a close
_WIDEST_GAP = 20  # ranges
_WEEKDAYS_MATTER = 10  # daily bars; a longer horizon holds each weekday about equally
_THURSDAY = 3  # the first day of 1970


def is_feature(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def default_features(times: Ints, horizon: int) -> list[str]:
    """For bars whose first distinct times these are. Later bars must not change the choice."""
    gap = np.diff(times).min(initial=365 * DAY)
    calendar = ["weekday", "clock_sin", "clock_cos"]
    if gap >= DAY / 2:
        calendar = ["weekday"] if gap < 2 * DAY and horizon <= _WEEKDAYS_MATTER else []
    return [UNIT, "surge_1", "trend_2", "trend_10", "trend_60", *calendar]


@dataclass(frozen=True, eq=False)
class Moves:
    """Each entity's bars together, oldest first. `age` counts an entity's bars from 0."""

    returns: Floats  # one-bar log returns
    ranges: Floats | None  # the log of the high over the low
    age: Ints
    times: Ints
    horizon: int
    _levels: dict[int, Floats] = field(default_factory=dict)

    def feature(self, name: str) -> Floats:
        """One that `is_feature` accepts."""
        if name == "weekday":
            return ((self.times // DAY + _THURSDAY) % 7).astype(np.float64)
        if name in ("clock_sin", "clock_cos"):
            turn = self.times % DAY * (2 * np.pi / DAY)
            return np.asarray(np.sin(turn) if name == "clock_sin" else np.cos(turn))
        if name == UNIT:
            return np.log(self._unit)
        measure, half_life = name.split("_")
        if measure == "ewma":
            return np.sqrt(self.smoothed(np.square(self.returns), int(half_life)))
        if measure == "trend":
            return self.smoothed(self.returns, int(half_life)) / self._floored(_RECENT)
        return np.log(self._floored(int(half_life)) / self._floored(_RECENT))

    def smoothed(self, values: Floats, half_life: float) -> Floats:
        """The exponentially weighted mean of the values that are present."""
        return _ewma(values, self.age, 0.5 ** (1 / half_life))

    @cached_property
    def _unit(self) -> Floats:
        """The longer the horizon, the less the last few bars count."""
        fast = 0.37 * self.horizon**-0.43
        weights = {2: fast, 10: 0.47, 60: 0.42 * (0.53 - fast), 1000: 0.58 * (0.53 - fast)}
        blend = sum(weight * self.smoothed(self._sizes, life) for life, weight in weights.items())
        return np.asarray(np.maximum(blend, self._floor))

    def _floored(self, half_life: int) -> Floats:
        if half_life not in self._levels:
            self._levels[half_life] = np.maximum(self.smoothed(self._sizes, half_life), self._floor)
        return self._levels[half_life]

    @cached_property
    def _floor(self) -> Floats:
        """NaN until an entity has enough bars, and its price has moved."""
        usual = self.smoothed(self._sizes, _USUAL)
        return np.where((self.age >= _WARM_UP) & (usual > 0), _FLOOR * usual, np.nan)

    @cached_property
    def _sizes(self) -> Floats:
        """Each bar's volatility, as its own move or range tells it.

        A range is the less noisy (Parkinson, 1980). It is scaled to the recent moves, since it
        misses what happens between bars, and a bar with no sound range uses its move.
        """
        moves = np.abs(self.returns) * _TO_DEVIATION
        if self.ranges is None:
            return np.asarray(moves)
        sound = (self.ranges > np.maximum(_NARROWEST_RANGE, moves / _WIDEST_GAP)) & (
            self.ranges < _WIDEST_RANGE
        )
        both = (self.smoothed(np.where(sound, one, np.nan), _USUAL) for one in (moves, self.ranges))
        return np.where(sound, self.ranges * np.divide(*both), moves)


@kernel
def _ewma(values: Floats, age: Ints, decay: float) -> Floats:
    out = np.empty(len(values))
    total = weight = 0.0
    for i in range(len(values)):
        if age[i] == 0:
            total = weight = 0.0
        if np.isfinite(values[i]):
            total, weight = decay * total + values[i], decay * weight + 1
        out[i] = total / weight
    return out

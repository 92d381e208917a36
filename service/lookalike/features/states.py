"""Market states and forward targets from prices and volumes.

A feature reads only its own entity's bars up to its own, and is rounded the same way however many
bars follow. Missing values are NaN.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import InvalidInputError
from lookalike.features.paths import Windows, length_of
from lookalike.runtime.jit import kernel

Floats = NDArray[np.float64]

TARGETS = ("forward_return", "forward_volatility", "forward_direction")
DIRECTIONS = ("down", "up")  # the classes that `forward_direction` codes as 0 and 1
_FEATURE = re.compile(r"(return|volatility|drawdown|liquidity)_([1-9][0-9]{0,7})")
_LIQUIDITY_BASE = 12  # a month's volume is compared with a year's


def default_features(volume: bool) -> list[str]:
    """The features of a model that names none."""
    returns = [f"return_{bars}" for bars in (5, 21, 63, 252)]
    volatilities = [f"volatility_{bars}" for bars in (5, 21, 63)]
    return [*returns, *volatilities, "drawdown_252", *(["liquidity_21"] if volume else [])]


def is_feature(name: str) -> bool:
    """Whether `Bars.feature` can derive it."""
    return _FEATURE.fullmatch(name) is not None


@dataclass(frozen=True, eq=False)
class Bars:
    """Each entity's bars together, oldest first. `age` counts an entity's bars from 0."""

    price: Floats
    volume: Floats | None
    age: NDArray[np.int64]

    def feature(self, name: str) -> Floats:
        """A measure over a lookback in bars, such as `return_5` or `volatility_21`."""
        measure, lookback = name.split("_")
        bars = int(lookback)
        with np.errstate(all="ignore"):
            if measure == "return":
                return self._return(bars)
            if measure == "volatility":
                return self._volatility(bars)
            if measure == "path":
                return self.path(name).last_points
            if measure == "drawdown":
                return self._prices / _rolling(self._prices, self.age, bars, True) - 1
            return self._liquidity(bars)

    def path(self, name: str) -> Windows:
        """The window of `path_N` that ends at each bar."""
        return Windows.rolling(np.log(self._prices), length_of(name), self.age)

    def target(self, name: str, horizon: int) -> Floats:
        """One of `TARGETS` over the next `horizon` bars."""
        measure = "volatility" if name == "forward_volatility" else "return"
        ahead = np.full(len(self.age), np.nan)
        ahead[:-horizon] = self.feature(f"{measure}_{horizon}")[horizon:]
        return np.heaviside(ahead, 0.0) if name == "forward_direction" else ahead

    @cached_property
    def _prices(self) -> Floats:
        return _positive(self.price)

    @cached_property
    def _squared_moves(self) -> Floats:
        return np.square(np.log1p(self._return(1)))

    def _return(self, bars: int) -> Floats:
        ratio = np.full(len(self.age), np.nan)
        ratio[bars:] = self._prices[bars:] / self._prices[:-bars]
        return np.where(self.age >= bars, ratio - 1, np.nan)

    def _volatility(self, bars: int) -> Floats:
        return np.where(self.age >= bars, np.sqrt(self._mean(self._squared_moves, bars)), np.nan)

    def _liquidity(self, bars: int) -> Floats:
        if self.volume is None:
            raise InvalidInputError(f"liquidity_{bars} needs volumes; give `states.volume`.")
        volume = _positive(self.volume)
        return np.log(self._mean(volume, bars) / self._mean(volume, _LIQUIDITY_BASE * bars))

    def _mean(self, values: Floats, bars: int) -> Floats:
        """Of the values present in the last `bars` bars, if at least half are."""
        present = np.isfinite(values)
        count = _rolling(present.astype(np.float64), self.age, bars, False)
        total = _rolling(np.where(present, values, 0.0), self.age, bars, False)
        return np.where(2 * count >= bars, total / count, np.nan)


def _positive(values: Floats) -> Floats:
    return np.where((values > 0) & (values < np.inf), values, np.nan)


@kernel
def _rolling(values: Floats, age: NDArray[np.int64], bars: int, highest: bool) -> Floats:
    """The sum or maximum of the last `bars` values; NaN until an entity has that many.

    A window is the tail of one block of `bars` values and the head of the next (van Herk, 1992).
    Nothing is subtracted, so a bad tick leaves no rounding error behind once it is out of view.
    """
    out = np.empty(len(values))
    tails = np.empty(len(values))
    head = 0.0
    for i in range(len(values)):
        place = age[i] % bars
        if place == 0:
            head = values[i]
        else:
            head = np.fmax(head, values[i]) if highest else head + values[i]
        if place == bars - 1:
            out[i] = head
            tails[i] = values[i]
            for j in range(i - 1, i - bars, -1):
                tails[j] = np.fmax(tails[j + 1], values[j]) if highest else tails[j + 1] + values[j]
        elif age[i] < bars:
            out[i] = np.nan
        else:
            tail = tails[i - bars + 1]
            out[i] = np.fmax(tail, head) if highest else tail + head
    return out

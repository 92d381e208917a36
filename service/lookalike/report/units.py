"""Bars in a trader's words: "21 trading days", "1.33% a day, 21% a year"."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import Ints
from lookalike.report.words import NONE
from lookalike.specs.times import DAY, Span

_YEAR = 365.25 * DAY
_TRADING_DAYS = 252
_RECENT_BARS, _RECENT_DAYS = (
    31,
    60,
)  # a file may turn from monthly to daily; its latest bars name it
_ENTITIES_TRIED = 3  # one may be a new listing
_PERIODS = {
    _TRADING_DAYS: "trading day",
    365: "day",
    52: "week",
    12: "month",
    4: "quarter",
    1: "year",
}
_CLOCK = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}


def per_year(times: Ints) -> int:
    """How many periods make a year, judged from these distinct times."""
    if len(times) < 2:
        return 1
    gaps = np.diff(times)
    usual, average = float(np.median(gaps)), float(gaps.mean())
    if usual > 1.5 * DAY:
        return max(1, round(_YEAR / usual))
    if usual > 0.5 * DAY:
        return _TRADING_DAYS if average > 1.2 * DAY else 365
    return max(1, round(_YEAR / average))


@dataclass(frozen=True)
class Cadence:
    """What one bar is called, and how many make a year, if that can be told."""

    name: str = "bar"
    per_year: int | None = None
    per_day: int | None = None  # of bars shorter than a day

    @classmethod
    def of(cls, times: pl.Series, entities: pl.Series | None = None) -> Self:
        """Of the latest bars. A panel's are those of one entity that has the latest time."""
        if entities is not None and entities.count():
            newest = entities.filter(times == times.max()).sort().head(_ENTITIES_TRIED)
            times = max((times.filter(entities == name) for name in newest), key=len)
        micros = times.dt.epoch("us").to_numpy()
        if not (micros[:-1] < micros[1:]).all():
            micros = np.sort(micros)
            micros = micros[np.r_[True, micros[:-1] < micros[1:]]]
        if len(micros) < 3:
            return cls()
        gap = int(np.median(np.diff(micros[-_RECENT_BARS:])))
        if gap > 0.5 * DAY:
            return cls.per(per_year(micros[-_RECENT_BARS:]))
        return cls(_clock_name(gap), *_intraday(micros))

    @classmethod
    def per(cls, year: int) -> Self:
        """Of bars a day or more long, that many to the year."""
        return cls(_PERIODS.get(year, "bar"), year)

    @property
    def unit(self) -> str:
        """The "day" of "1.33% a day"."""
        return self.name.split()[-1]

    @property
    def horizon(self) -> int:
        """About a month of daily or weekly bars, a day of shorter ones, or one longer one."""
        return self.per_day or max(1, round((self.per_year or _TRADING_DAYS) / 12))

    def count(self, bars: int | Span | str) -> str:
        """As in "21 trading days". A calendar span stays as it was written."""
        if not isinstance(bars, int):
            return str(bars)
        times = " x" * self.name[0].isdigit()  # 13 x 30-minute bars
        return f"{bars:,}{times} {self.name}" + "s" * (bars != 1)

    def next(self, bars: int | Span | str) -> str:
        """As in "next 21 trading days", or "next month"."""
        return f"next {self.name if bars == 1 else self.count(bars)}"

    def volatility(self, value: float) -> str:
        """Of one bar's return, and annualised."""
        each = f"{value:.2%} a {self.unit}"
        if not self.per_year or self.per_year == 1:
            return each
        return f"{each}, {value * self.per_year**0.5:.0%} a year"


def _clock_name(gap: int) -> str:
    unit = next((unit for unit, size in _CLOCK.items() if gap and gap % size == 0), None)
    return f"{gap // _CLOCK[unit]}-{unit} bar" if unit else "bar"


def _intraday(micros: Ints) -> tuple[int | None, int | None]:
    """Bars a year and a day; unknown without a whole day between two others."""
    days, bars = np.unique(
        micros[micros > micros[-1] - _RECENT_DAYS * DAY] // DAY, return_counts=True
    )
    if len(days) < 3:
        return None, None
    per_day = round(float(np.median(bars[1:-1])))
    return per_day * per_year(days * DAY), per_day


def outcome(value: object, target: str, bars: Cadence | None = None) -> str:
    """A forecast or an outcome of that target. With `bars`, a volatility says per what."""
    if not isinstance(value, float):
        return NONE if value is None else str(value)
    if target == "forward_volatility":
        return bars.volatility(value) if bars else f"{value:.2%}"
    return format(value, "+.2%" if target == "forward_return" else ".4g")

"""Scores as text, the same on a page and in a terminal. A score that does not exist is a dash."""

from collections.abc import Sequence
from datetime import datetime

from lookalike.specs.backtests import BacktestScores
from lookalike.specs.models import Task

NONE = "\N{EN DASH}"
BENCHMARK_NAMES = {
    "mean": "the historical mean",
    "zero": "zero",
    "persistence": "persistence",
    "least_squares": "least squares",
    "ewma": "EWMA",
    "har": "HAR",
    "majority": "the majority class",
}


def number(value: float | None, form: str = ".4g") -> str:
    return NONE if value is None else format(value, form)


def signed(value: float | None) -> str:
    """An R2 or a correlation."""
    return number(value, "+.3f" if abs(value or 0) < 1000 else "+.2g")


def percent(value: float | None) -> str:
    return number(value, ".1%")


def p_value(value: float | None) -> str:
    if value is not None and not 0.001 <= value <= 0.999:
        return "< 0.001" if value < 0.001 else "> 0.999"
    return number(value, ".3f")


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def tone(value: float | None) -> str:
    """The tone of a cell whose score is better above zero."""
    return "" if not value else "good" if value > 0 else "bad"


def benchmark_name(key: str, task: Task) -> str:
    """Any other key is a column of the user's."""
    if (key, task) == ("mean", "classification"):
        return "the base rates"
    return BENCHMARK_NAMES.get(key) or repr(key)


def benchmark_column(key: str) -> str:
    """Where a backtest's rows hold that benchmark's forecasts."""
    if key in ("mean", "majority"):
        return "benchmark"
    return key if key in BENCHMARK_NAMES else f"benchmark_{key}"


def joined(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def outcome_name(result: BacktestScores) -> str:
    """One of a model's several, as in "gold at 12"."""
    return f"{result.target} at {result.spec.horizon}" if result.spec.horizon else result.target

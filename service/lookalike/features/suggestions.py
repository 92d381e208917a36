"""A table's price and volume columns, and the lookbacks that its history supports.

The lookbacks depend only on the bars up to `as_of`, so that choosing them cannot look ahead.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.states import default_features
from lookalike.features.timeline import Timeline
from lookalike.report.units import Cadence
from lookalike.specs.models import States
from lookalike.specs.suggestions import Suggestion, SuggestionDetails, SuggestionRequest
from lookalike.tables.readers.conventions import PRICE_NAMES, is_adjusted, usual
from lookalike.tables.readers.market import market_columns
from lookalike.tables.table import Table

_MAX_LOST = 0.01  # the share of bars that a default may cost
_LIQUIDITY_BARS = 21
_MIN_HORIZONS = 20  # that a typical entity's history should hold


def suggest(table: Table, asked: SuggestionRequest, price_option: str = "`price`") -> Suggestion:
    """`price_option` is what the user would write to name the price column."""
    if table.time is None:
        raise InvalidInputError("Market states need a time column; create the dataset with `time`.")
    found = market_columns(table)
    named = asked.price or asked.returns
    price, returns = (asked.price, asked.returns) if named else (found.price, found.returns)
    if not (source := price or returns):
        raise _no_price(table, price_option)
    source = table.resolve(source)
    if not table.frame[source].count():
        raise _no_price(table, price_option, source)
    is_bar = table.frame[source].is_not_null()
    if asked.as_of:
        is_bar &= table.frame[table.time] <= asked.as_of
    wanted = [name for name in (table.time, table.entity, found.volume) if name]
    known = table.frame[wanted].filter(is_bar)
    bars = _typical_bars(known, table.entity)
    features = _supported(min(bars // 2, _unbroken_bars(replace(table, frame=known))))
    if asked.volume is None:
        whole = features == default_features(volume=False)  # liquidity looks back the furthest
        volume = found.volume if whole and _has_volumes(known, table, found.volume) else None
    else:
        volume = None if asked.volume.lower() == "none" else table.resolve(asked.volume)
    if volume:
        features += [name for name in default_features(True) if name not in default_features(False)]
    columns = {"price" if price else "returns": source, "volume": volume}
    if source == found.price or usual([source], PRICE_NAMES):  # else they are another series'
        columns |= {"high": found.high, "low": found.low}
    return Suggestion(
        states=States.model_validate(columns),
        features=features,
        details=_details(known, table, bars, price) if asked.details else None,
    )


def _details(known: pl.DataFrame, table: Table, bars: int, price: str | None) -> SuggestionDetails:
    cadence = Cadence.of(known[str(table.time)], known[table.entity] if table.entity else None)
    return SuggestionDetails(
        horizon=max(1, min(cadence.horizon, bars // _MIN_HORIZONS)),
        bars=cadence.count(2).removeprefix("2 ").removeprefix("x "),
        adjusted=bool(price and is_adjusted(price)),
    )


def _no_price(table: Table, option: str, column: str | None = None) -> InvalidInputError:
    names = table.frame.columns
    if column := column or next(iter(usual(names, PRICE_NAMES)), None):
        fault = "holds no numbers" if table.frame[column].count() else "is empty"
        return InvalidInputError(
            f"Column {quoted(column)} {fault}; fill in its prices, or name another with {option}."
        )
    return InvalidInputError(
        f"None of the columns {listed(names)} holds prices under a usual name; name one with "
        f"{option}, or a column of returns with `returns`. If each column is a ticker's, give "
        "wide=Close."
    )


def _typical_bars(known: pl.DataFrame, entity: str | None) -> int:
    counts = known[entity].unique_counts().sort() if entity else pl.Series([known.height])
    return int(counts[len(counts) // 2]) if len(counts) else 0


def _unbroken_bars(known: Table) -> int:
    """The longest lookback that holes leave to half of the bars and to a typical latest one."""
    if known.frame.is_empty():
        return 0
    timeline = Timeline.of(known)
    ages, unbroken = timeline.ages, timeline.unbroken
    if np.array_equal(ages, unbroken):
        return len(ages)
    latest = unbroken[np.r_[ages[1:] == 0, True]]
    return int(min(np.median(unbroken), np.median(latest)))


def _supported(bars: int) -> list[str]:
    """The price features that look back no more than that many bars, or else the least."""
    lookbacks = {name: int(name.partition("_")[2]) for name in default_features(volume=False)}
    longest = max(bars, min(lookbacks.values()))
    return [name for name, lookback in lookbacks.items() if lookback <= longest]


def _has_volumes(known: pl.DataFrame, table: Table, volume: str | None) -> bool:
    """Whether liquidity can be had for nearly every bar, and for every entity's latest."""
    if volume is None:
        return False
    traded = pl.col(volume).fill_null(0) > 0
    if known.select(traded.all()).item():
        return True
    lost = traded.cast(pl.Float32).rolling_mean(_LIQUIDITY_BARS).fill_null(1) < 0.5
    by = table.entity or pl.lit(0)
    ordered = known.sort(str(table.time))
    counts = ordered.group_by(by).agg(lost.sum().alias("_lost"), lost.last().alias("_latest"))
    return counts["_lost"].sum() <= _MAX_LOST * known.height and not counts["_latest"].any()

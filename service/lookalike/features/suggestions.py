"""A table's price and volume columns, and the lookbacks that its history supports.

The lookbacks depend only on the bars up to `as_of`, so that choosing them cannot look ahead.
"""

import polars as pl

from lookalike.errors import InvalidInputError, listed
from lookalike.features.states import default_features
from lookalike.specs.models import States
from lookalike.specs.suggestions import Suggestion, SuggestionRequest
from lookalike.tables.readers.market import market_columns
from lookalike.tables.table import Table


def suggest(table: Table, asked: SuggestionRequest, price_option: str = "`price`") -> Suggestion:
    """`price_option` is what the user would write to name the price column."""
    if table.time is None:
        raise InvalidInputError("Market states need a time column; create the dataset with `time`.")
    found = market_columns(table)
    price = table.resolve(asked.price) if asked.price else found.price
    if price is None:
        raise InvalidInputError(
            f"None of the columns {listed(table.frame.columns)} holds prices under a usual name; "
            f"name one with {price_option}."
        )
    is_bar = table.frame[price].is_not_null()
    if asked.as_of:
        is_bar &= table.frame[table.time] <= asked.as_of
    wanted = [name for name in (table.time, table.entity, found.volume) if name]
    known = table.frame[wanted].filter(is_bar)
    features = _supported(known, table.entity)
    if asked.volume is None:
        whole = features == default_features(volume=False)  # liquidity looks back the furthest
        volume = found.volume if whole and _has_volumes(known, table.time, found.volume) else None
    else:
        volume = None if asked.volume.lower() == "none" else table.resolve(asked.volume)
    if volume:
        features += [name for name in default_features(True) if name not in default_features(False)]
    return Suggestion(states=States(price=price, volume=volume), features=features)


def _supported(known: pl.DataFrame, entity: str | None) -> list[str]:
    """The price features whose lookback leaves at least half of a typical entity's bars."""
    counts = known[entity].unique_counts().sort() if entity else pl.Series([known.height])
    bars = counts[len(counts) // 2] if len(counts) else 0
    lookbacks = {name: int(name.partition("_")[2]) for name in default_features(volume=False)}
    longest = max(bars // 2, min(lookbacks.values()))
    return [name for name, lookback in lookbacks.items() if lookback <= longest]


def _has_volumes(known: pl.DataFrame, time: str, volume: str | None) -> bool:
    """Most bars have a volume, and so do most of the latest ones."""
    if volume is None:
        return False
    times, traded = known[time], known[volume].fill_null(0) > 0
    return all(2 * bars.sum() > len(bars) for bars in (traded, traded.filter(times == times.max())))

"""A price file's usual columns, found by name when the user names none."""

from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers.conventions import (
    FIELD_NAMES,
    HIGH_NAMES,
    LOW_NAMES,
    PRICE_NAMES,
    RETURN_NAMES,
    VOLUME_NAMES,
    usual,
)
from lookalike.tables.readers.reading import LIMITS, read
from lookalike.tables.readers.wide import look_of
from lookalike.tables.table import Table


@dataclass(frozen=True)
class MarketColumns:
    """The columns that were taken; None where the file has none by a usual name."""

    time: str
    entity: str | None
    price: str | None
    volume: str | None
    returns: str | None = None  # only where there is no price
    high: str | None = None
    low: str | None = None


def read_market_file(
    body: bytes,
    options: ReadOptions,
    limits: ReadLimits = LIMITS,
    content_type: str | None = None,
    uses: Sequence[str] = (),
) -> tuple[Table, MarketColumns]:
    """A timed table and its usual columns. `uses` are the columns that the user has named."""
    table = read(body, options, content_type, limits, find_keys=True, uses=uses)
    return table, market_columns(table)


def market_columns(table: Table) -> MarketColumns:
    """Of a timed table. The price is the adjusted one, if there is one."""
    names = table.frame.columns
    numbers = {
        c.name: c for c in table.columns if c.type == "number" and c.missing < len(table.frame)
    }

    def filled(among: Sequence[str]) -> list[str]:
        return [name for name in usual(names, among) if name in numbers]

    def sound(among: Sequence[str]) -> list[str]:
        return [name for name in filled(among) if not numbers[name].problem]

    price, returns = next(iter(filled(PRICE_NAMES)), None), None
    if not usual(names, PRICE_NAMES):
        returns = next(iter(filled(RETURN_NAMES)), None)
    if len(numbers) == 1 and not usual(names, FIELD_NAMES):
        [only] = numbers
        if look_of(table.frame[only]) == "Return":
            returns = only
        elif 10 * (table.frame[only] < 0).sum() < table.frame[only].count():
            price = only
    volume = next((name for name in sound(VOLUME_NAMES) if _is_volume(table, name)), None)
    high, low = next(zip(sound(HIGH_NAMES), sound(LOW_NAMES), strict=False), (None, None))
    return MarketColumns(str(table.time), table.entity, price, volume, returns, high, low)


def _is_volume(table: Table, name: str) -> bool:
    """Something was traded, and `vol` is not a volatility."""
    values = table.frame[name]
    return (values > 0).any() and (name.lower().strip("<>") != "vol" or (values % 1 == 0).all())

"""A price file's usual columns, found by name when the user names none."""

from dataclasses import dataclass

from lookalike.specs.datasets import ReadOptions
from lookalike.tables.reading import read
from lookalike.tables.table import Table, find


@dataclass(frozen=True)
class MarketColumns:
    """The columns that were taken; None where the file has none by a usual name."""

    time: str
    entity: str | None
    price: str | None
    volume: str | None


def read_market_file(body: bytes, options: ReadOptions) -> tuple[Table, MarketColumns]:
    time = options.time or "Date"
    table = read(body, options.model_copy(update={"time": time}))
    names = table.frame.columns
    return table, MarketColumns(time, table.entity, find("close", names), find("volume", names))

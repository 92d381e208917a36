"""A price file's usual columns, found by name when the user names none."""

from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.errors import InvalidInputError, listed
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers.conventions import ENTITY_NAMES, PRICE_NAMES, TIME_NAMES, VOLUME_NAMES
from lookalike.tables.readers.formats import decode
from lookalike.tables.readers.reading import INDEX_NAMES, LIMITS, expected_names, to_table
from lookalike.tables.table import Table, normalize


@dataclass(frozen=True)
class MarketColumns:
    """The columns that were taken; None where the file has none by a usual name."""

    time: str
    entity: str | None
    price: str | None
    volume: str | None


def read_market_file(
    body: bytes, options: ReadOptions, limits: ReadLimits = LIMITS, content_type: str | None = None
) -> tuple[Table, MarketColumns]:
    """A timed table, and its time, entity, price (adjusted, if there is one) and volume."""
    wanted = {*expected_names(options), *TIME_NAMES, *ENTITY_NAMES}
    cells = decode(body, options, limits, wanted, False, content_type)
    names = cells.frame.columns
    times = [*_usual(names, TIME_NAMES), *(name for name in INDEX_NAMES if name in names)]
    times += [column.name for column in cells.frame if column.dtype.is_temporal()]
    time = options.time or next(iter(times), None)
    if time is None and names:
        raise InvalidInputError(
            f"None of the columns {listed(names)} has a usual name for times; name one with time."
        )
    entities = [name for name in _usual(names, ENTITY_NAMES) if cells.frame[name].count()]
    entity = options.entity or next(iter(entities), None)
    table = to_table(cells, options.model_copy(update={"time": time, "entity": entity}))
    return table, market_columns(table)


def market_columns(table: Table) -> MarketColumns:
    """Of a timed table."""
    numeric = [c.name for c in table.columns if c.type == "number" and table.frame[c.name].count()]
    price = next(iter(_usual(numeric, PRICE_NAMES)), numeric[0] if len(numeric) == 1 else None)
    volumes = (name for name in _usual(numeric, VOLUME_NAMES) if _is_volume(table, name))
    return MarketColumns(str(table.time), table.entity, price, next(volumes, None))


def _usual(names: Sequence[str], usual: Sequence[str]) -> list[str]:
    """Those of `names` that are usual, the likeliest first."""
    found = [name for name in names if normalize(name) in usual]
    return sorted(found, key=lambda name: usual.index(normalize(name)))


def _is_volume(table: Table, name: str) -> bool:
    """Something was traded, and `vol` is not a volatility."""
    values = table.frame[name]
    return (values > 0).any() and (normalize(name) != "vol" or (values == values.floor()).all())

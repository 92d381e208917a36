"""Further columns of a model's rows, as they were known at each row's own time."""

from collections.abc import Sequence

import polars as pl

from lookalike.arrays import Floats, Ints
from lookalike.forecast.columns import column_name, is_derived
from lookalike.forecast.fitting import Fitted
from lookalike.frames import series


def resolved(fitted: Fitted, names: Sequence[str]) -> list[str]:
    """Their stored spellings, once each. A derived outcome is refused, as a feature would be."""
    found = [column_name(fitted.table, fitted.spec, name, fitted.joined) for name in names]
    for name in found:
        if not _is_stored(fitted, name):
            _computed(fitted, name)
    return list(dict.fromkeys(found))


def of_rows(fitted: Fitted, names: Sequence[str], positions: Ints) -> pl.Series:
    """A column of objects."""
    columns = [
        series.pick(fitted.table.frame[name], fitted.history.rows[positions])
        if _is_stored(fitted, name)
        else series.numbers(name, _computed(fitted, name)[positions])
        for name in names
    ]
    return pl.DataFrame(columns).to_struct("columns")


def _is_stored(fitted: Fitted, name: str) -> bool:
    return name in fitted.table.frame.columns and not is_derived(fitted.table, fitted.spec, name)


def _computed(fitted: Fitted, name: str) -> Floats:
    return fitted.cache.get((fitted.token, "column", name), lambda: fitted.read([name])[:, 0])

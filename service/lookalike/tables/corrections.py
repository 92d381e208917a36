"""Deleting rows and clearing cells, and what a replacement may not drop."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from lookalike.errors import ConflictError, InvalidInputError, quoted
from lookalike.specs.datasets import CellSelection, ColumnInfo, RowSelection
from lookalike.tables.table import TIME, Table, resolve


@dataclass(frozen=True, eq=False)
class Correction:
    """The corrected table; the one that it was made from is left as it was."""

    table: Table
    deleted: int = 0
    cleared: int = 0


def delete_rows(table: Table, selection: RowSelection) -> Correction:
    """Later rows move up, so their `row` changes."""
    rows = _selected(table, selection)
    if rows.all():
        raise InvalidInputError(
            "That selects every row, and a dataset needs one; select fewer, or delete the dataset."
        )
    return Correction(table.with_frame(table.frame.filter(~rows)), deleted=int(rows.sum()))


def clear_cells(table: Table, selection: CellSelection) -> Correction:
    names = dict.fromkeys(resolve(name, table.frame.columns) for name in selection.columns)
    if key := next((name for name in names if name in (*table.key, table.entity)), None):
        raise InvalidInputError(f"Every row needs its {quoted(key)}; delete the rows instead.")
    rows = _selected(table, selection)
    cleared = sum(table.frame[name].filter(rows).count() for name in names)
    frame = table.frame.with_columns(table.frame[name].set(rows, None) for name in names)
    return Correction(table.with_frame(frame), cleared=cleared)


def _selected(table: Table, selection: RowSelection) -> pl.Series:
    rows = pl.repeat(True, table.frame.height, eager=True)
    for field in RowSelection.model_fields:
        if (wanted := getattr(selection, field)) is None:
            continue
        column = _column(table, field)
        if field in ("start", "end"):
            rows &= column >= wanted if field == "start" else column <= wanted
            continue
        values = pl.Series(wanted, dtype=column.dtype)
        if (unknown := values.filter(~values.is_in(column.implode()))).len():
            raise InvalidInputError(
                f"No row has {field}={quoted(unknown[0])}, so nothing was changed; give it as "
                f"the dataset's rows show it{', known_after included' * (column.dtype == TIME)}."
            )
        rows &= column.is_in(values.implode())
    if not rows.any():
        raise InvalidInputError("No row meets all of these conditions, so nothing was changed.")
    return rows


def _column(table: Table, field: str) -> pl.Series:
    if field == "row":
        return pl.int_range(table.frame.height, eager=True)
    role = field if field in ("entity", "period") else "time"
    if (name := getattr(table, role)) is None:
        raise InvalidInputError(f"The dataset has no {role} column; leave out `{field}`.")
    return table.frame[str(name)]


def check_replacement(time: str | None, columns: Sequence[ColumnInfo], new: Table) -> None:
    """Refuse to drop the timing of a dataset, whose next fit would then see the future."""
    old = next((column for column in columns if column.name == time), None)
    if old and new.time_info is None:
        raise ConflictError(
            f"The dataset is timed by {quoted(old.name)}, and its replacement has no time; give "
            f"time={old.name}, or delete the dataset first to make an untimed one."
        )
    if old and old.known_after and new.time_info and new.time_info.known_after is None:
        raise ConflictError(
            f"The dataset has known_after={old.known_after}, and its replacement has none; give "
            "that again, or known_after=0s if these times include it, or delete the dataset first."
        )

"""Appends: what incoming rows change in a stored table, and replaying those changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lookalike.errors import ConflictError, InvalidInputError, quoted
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.times import DAY, Span
from lookalike.tables.spans import shift
from lookalike.tables.table import POSITION, Table, describe_key, resolve

_MAX_JOINED_CHUNK = 65_536  # rows; an append never copies more stored rows than this


@dataclass(frozen=True, eq=False)
class Merge:
    """`delta` holds the new and changed rows whole, with their positions in `__row__`."""

    table: Table
    added: int
    changed: int
    unchanged: int
    delta: pl.DataFrame


def merge(
    stored: Table, incoming: Table, overwrite: bool = False, add_columns: bool = False
) -> Merge:
    """Append `incoming`, which was read with `like=stored`. `stored` is left as it was."""
    stored = _widened(stored, incoming, add_columns)
    rows = incoming.frame.with_columns(_positions(stored, incoming.frame))
    known = rows[POSITION].is_not_null()
    end = stored.frame.height
    added = rows.filter(~known)
    delta = added.with_columns(
        pl.int_range(end, end + added.height, dtype=pl.Int64, eager=True).alias(POSITION)
    )
    if added.height < rows.height:
        delta = pl.concat([_changes(stored, rows.filter(known), overwrite), delta])
    changed = delta.height - added.height
    return Merge(apply(stored, delta), added.height, changed, rows.height - delta.height, delta)


def apply(stored: Table, delta: pl.DataFrame | Sequence[pl.DataFrame]) -> Table:
    """Replay deltas, oldest first: one, a sequence, or several concatenated into one frame."""
    if not len(delta):
        return stored
    rows = delta if isinstance(delta, pl.DataFrame) else pl.concat(delta, rechunk=True)
    if rows.height > 1:
        rows = rows.unique(POSITION, keep="last").sort(POSITION)
    replaced = int((rows[POSITION] < stored.frame.height).sum())
    frame = _overwritten(stored.frame, rows.head(replaced)) if replaced else stored.frame
    frame = _join_small_chunks(frame.vstack(rows.slice(replaced).drop(POSITION)))
    return stored.with_frame(frame)


def _widened(stored: Table, incoming: Table, add_columns: bool) -> Table:
    """The stored table, with the columns that only the incoming rows have, empty."""
    if not (new := incoming.columns[stored.frame.width :]):
        return stored
    if not add_columns:
        try:
            resolve(new[0].name, stored.frame.columns)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"An append cannot add columns without add_columns=true. {error}"
            ) from None
    empty = incoming.frame[[info.name for info in new]].clear(stored.frame.height)
    return replace(stored, columns=stored.columns + new).with_frame(stored.frame.hstack(empty))


def downloaded(stored: Table, sent: Table, shifted: Table, written: ColumnInfo) -> pl.Series:
    """Which incoming rows came from the dataset, so that as `sent` they hold its `known_after`.

    Where bars are `known_after` apart, a new bar is sent with the stored time of the one before
    it. Then the values tell, and for a flat bar, whether its time is written as a download's is.
    """
    info = stored.time_info
    assert info is not None
    span, found = info.known_after or Span(), _positions(stored, sent.frame).is_not_null()
    if not found.any():
        return found
    if info.dates and span.microseconds % DAY and _is_daily(stored):
        return found  # no date is stamped with the time of day at which one is known
    ticks = stored.frame[info.name].unique().to_physical().to_numpy()
    in_step = info.dates or len(ticks) == 1 or np.isin(shift(ticks, span), ticks).any()
    (same, other), (same_shifted, other_shifted) = (_matches(stored, t) for t in (sent, shifted))
    lead = (same - other) - (same_shifted - other_shifted)
    if not in_step:
        is_download = lead >= 0
    elif found.all() and written.written_as == "UTC" and written.time_format is None:
        is_download = lead > 0
    else:
        is_download = lead > 0 and other_shifted > 0
    if is_download and not found.all():
        raise InvalidInputError(
            "Some of these rows match stored ones as they are, so their times seem to include the "
            f"dataset's known_after already; send known_after=0s, or known_after={span}"
            " to add it."
        )
    return found & bool(is_download)


def _is_daily(table: Table) -> bool:
    """Whether its bars still are: hourly ones that began at a midnight passed for dates."""
    times = table.frame[str(table.time)]
    if table.entity:
        times = times.filter(table.frame[table.entity] == table.frame[table.entity][-1])
    gaps = np.diff(times.to_physical().sort().to_numpy())
    return gaps.size > 0 and bool(gaps.min() > DAY // 2)


def _matches(stored: Table, incoming: Table) -> tuple[int, int]:
    """How many rows repeat values of the stored row of their key, and how many contradict it."""
    positions = _positions(stored, incoming.frame)
    known, before = (
        incoming.frame.filter(positions.is_not_null()),
        stored.frame[positions.drop_nulls()],
    )
    equal = [known[old.name] == old for old in before if old.name not in stored.key]
    if not equal:
        return known.height, 0
    agrees = pl.DataFrame(equal).min_horizontal()  # null where no cell is filled in both
    return int(agrees.sum()), int((~agrees).sum())


def _positions(stored: Table, rows: pl.DataFrame) -> pl.Series:
    """Where each incoming row is stored, or null."""
    nowhere = pl.repeat(None, rows.height, dtype=pl.Int64, eager=True).alias(POSITION)
    if stored.time is None or not rows[stored.time].count():
        return nowhere
    times, arriving = stored.frame[stored.time].to_physical(), rows[stored.time].to_physical()
    candidates = ((times >= arriving.min()) & (times <= arriving.max())).arg_true()
    if candidates.is_empty():
        return nowhere
    keys = stored.frame[stored.key][candidates].hstack([candidates.cast(pl.Int64).alias(POSITION)])
    return rows[stored.key].join(keys, on=stored.key, how="left", maintain_order="left")[POSITION]


def _changes(stored: Table, rows: pl.DataFrame, overwrite: bool) -> pl.DataFrame:
    """Those rows that alter a stored row, with their empty cells filled from it."""
    before = stored.frame[rows[POSITION]]
    altered = pl.repeat(False, rows.height, eager=True)
    filled = []
    for old in before:
        new = rows[old.name]
        if not overwrite and (conflict := new != old).any():
            at = conflict.arg_true()[0]
            raise ConflictError(
                f"The row at {describe_key(rows[at], stored.key)} already has "
                f"{quoted(old.name)} = {quoted(old[at])}, not {quoted(new[at])}; nothing was "
                "appended. Send overwrite=true to change stored values."
            )
        filled.append(new.zip_with(new.is_not_null(), old))
        altered |= filled[-1].ne_missing(old)
    return pl.DataFrame([*filled, rows[POSITION]]).filter(altered)


def _overwritten(frame: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Copies only the columns that change; older revisions go on sharing the rest."""
    positions = rows[POSITION]
    return frame.with_columns(
        column.clone().scatter(positions, rows[column.name])
        for column in frame
        if not column.gather(positions).equals(rows[column.name])
    )


def _join_small_chunks(frame: pl.DataFrame) -> pl.DataFrame:
    """Join the trailing chunks as a binary counter carries, so that n appends leave log n."""
    lengths = frame.to_series().chunk_lengths()
    tail = last = lengths.pop()
    while lengths and lengths[-1] <= min(tail, _MAX_JOINED_CHUNK - tail):
        tail += lengths.pop()
    if tail == last:
        return frame
    joined = frame.tail(tail).rechunk()
    return joined if tail == frame.height else frame.head(frame.height - tail).vstack(joined)

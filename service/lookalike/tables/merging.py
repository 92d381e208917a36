"""Appends: what incoming rows change in a stored table, and replaying those changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lookalike.errors import ConflictError, InvalidInputError, quoted
from lookalike.specs.times import Span
from lookalike.tables.spans import shift
from lookalike.tables.table import POSITION, Table, describe_key

_MAX_JOINED_CHUNK = 65_536  # rows; an append never copies more stored rows than this


@dataclass(frozen=True, eq=False)
class Merge:
    """`delta` holds the new and changed rows whole, with their positions in `__row__`."""

    table: Table
    added: int
    changed: int
    unchanged: int
    delta: pl.DataFrame


def merge(stored: Table, incoming: Table, overwrite: bool = False) -> Merge:
    """Append `incoming`, which was read with `like=stored`. `stored` is left as it was."""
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
    columns = tuple(
        info if info.missing == missing else info.model_copy(update={"missing": missing})
        for info, missing in zip(stored.columns, (s.null_count() for s in frame), strict=True)
    )
    return replace(stored, frame=frame, columns=columns)


def check_not_shifted_twice(
    stored: Table, rows: pl.DataFrame, sent: pl.DataFrame, by: Span
) -> None:
    """Refuse downloaded rows, which as `sent` already hold the dataset's `known_after`.

    Where bars are `by` apart, a new bar is sent with the stored time of the one before it, and a
    flat one repeats its values too; there only rows that would also conflict are refused.
    """
    assert stored.time is not None
    if _positions(stored, sent).has_nulls() or _conflicts(stored, sent):
        return
    times = stored.frame[stored.time].unique().to_physical().to_numpy()
    in_step = len(times) == 1 or np.isin(shift(times, by), times).any()
    if not in_step or (sent[stored.time].n_unique() > 1 and _conflicts(stored, rows)):
        raise InvalidInputError(
            "These rows match stored ones as they are, so their times seem to include the "
            f"dataset's known_after already; send known_after=0s, or known_after={by} to add it."
        )


def _conflicts(stored: Table, rows: pl.DataFrame) -> bool:
    """Whether any cell differs from the stored one of the same time and entity."""
    positions = _positions(stored, rows)
    known, before = rows.filter(positions.is_not_null()), stored.frame[positions.drop_nulls()]
    return any((known[old.name] != old).any() for old in before)


def _positions(stored: Table, rows: pl.DataFrame) -> pl.Series:
    """Where each incoming row is stored, or null."""
    nowhere = pl.repeat(None, rows.height, dtype=pl.Int64, eager=True).alias(POSITION)
    if stored.time is None:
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

"""Finds the table on a sheet of cells: below titles, above footers, among other tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.errors import InvalidInputError, quoted
from lookalike.specs.datasets import ReadOptions
from lookalike.tables.readers import wide
from lookalike.tables.readers.conventions import MISSING_WORDS, TIME_NAMES
from lookalike.tables.table import Cells, column_names, normalize, split_list

WINDOW = 200  # records within which a table's header is sought
_SAMPLED_CELLS = 40  # leading cells of a record that tell what kind of record it is
_MAX_TABLES = 100
_LEVEL_NAMES = ("Price", "Ticker", "Attributes", "Symbols")  # of yfinance and pandas-datareader
_VALUE = re.compile(
    r"[-+(\u2212$€£¥ ]*[.,]?\d[-+\d.,:/' \u00a0\u202fTZeE]*[%KkMB)$€£ ]*(?:[AP]M|UTC)?"
    r"|(?:\d\d?[- ])?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d.*"
)
_UNIT = re.compile(r"\(\D+\)|\[\D+\]")
_DASHES = re.compile(r":?[-=\u2013\u2014]+:?")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|average|mean)\b|highest:")

Record = Sequence[str]


@dataclass(frozen=True, eq=False)
class Sheet:
    """Records of trimmed text. Record i is `cells[starts[i]:starts[i + 1]]`."""

    cells: pl.Series
    starts: NDArray[np.int64]
    lines: NDArray[np.int64]  # where each record begins, counting from 1
    unit: str = "line"

    def record(self, index: int) -> list[str]:
        return self.cells[int(self.starts[index]) : int(self.starts[index + 1])].to_list()

    def filled(self) -> NDArray[np.int64]:
        """How many cells of each record hold something."""
        return np.diff(np.append(0, np.cumsum((self.cells != "").to_numpy()))[self.starts])


@dataclass(frozen=True)
class Header:
    """A table's names, blank where it has none, and the record at which its rows start."""

    names: list[str]
    start: int
    value_columns: frozenset[int]  # the columns of numbers or times
    missing_words: tuple[str, ...]
    notes: tuple[str, ...]
    levels: wide.WideColumns


def commonest_width(records: Iterable[Record]) -> tuple[int, int]:
    """The width that holds the most cells, and how many records have it."""
    counts = Counter(len(record) for record in records if any(record))
    return max(counts.items(), key=lambda c: (c[0] - 1) * (c[1] - 0.9), default=(1, 0))


def _is_value(cell: str) -> bool:
    return len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS and not _is_value(cell)


def _filled(record: Record) -> int:
    return len(record) - record.count("")


def _values(record: Record) -> int:
    return sum(map(_is_value, record[:_SAMPLED_CELLS]))


def _misplaced(record: Record, value_columns: Collection[int]) -> list[int]:
    """The columns of values in which this record has a word."""
    return [
        i for i, cell in enumerate(record[:_SAMPLED_CELLS]) if i in value_columns and _is_word(cell)
    ]


def _value_columns(rows: Sequence[Record]) -> frozenset[int]:
    rows = [row for row in rows[-30:] if _values(row)]
    return frozenset(
        i
        for i, column in enumerate(zip(*(row[:_SAMPLED_CELLS] for row in rows), strict=False))
        if sum(map(_is_value, column)) >= max(1, sum(map(_is_word, column)))
    )


def find_header(records: Sequence[Record], options: ReadOptions, wanted: Collection[str]) -> Header:
    """The header among a table's first records. `wanted` are normalized names to expect in it."""
    width, _ = commonest_width(records)
    rows = [record for record in records if len(record) == width and any(record)]
    if not rows:
        raise InvalidInputError("The file is empty; send a header and at least one row.")
    value_columns = _value_columns(rows)
    used = max(map(_filled, rows))
    run: list[int] = []  # adjacent records that could be the header
    for at, record in enumerate(records):
        full = 2 * (_filled(record) + (record[:1] == [""])) > used and any(record)
        # A first full record with nothing over the values has names too: ",label".
        unnamed = not run and not any(record[i] for i in value_columns if i < len(record))
        if (
            full
            and options.header is not False
            and (unnamed or _has_names(record, value_columns, wanted))
        ):
            run = [*run, at] if run and run[-1] == at - 1 else [at]
            if not value_columns:
                break
        elif full and options.header and not run:
            run = [at]
            break
        elif full or (len(record) >= width and _values(record if run else record[:1])):
            break
    names, levels, start = (
        _join_header(records, run, value_columns, wanted) if run else ([], {}, at)
    )
    if options.names:
        names, levels = split_list(options.names), {}
    elif not run:
        raise InvalidInputError(
            f"The file has no header: it starts with {quoted(','.join(records[start]))}. Name its "
            f"{width} columns with names=a,b,c, or give header=true if that row holds the names."
        )
    above = [" ".join(record) for record in records[:start] if any(record)]
    declared = " ".join(line for line in above if "missing" in line.lower())
    skipped = len(above) - bool(run)
    notes = (f"Title or extra header lines skipped: {skipped}.",) if skipped else ()
    return Header(
        names, start, value_columns, tuple(re.findall(r"-9[9.]*9\b", declared)), notes, levels
    )


def _has_names(record: Record, value_columns: frozenset[int], wanted: Collection[str]) -> bool:
    values, words = _values(record), _misplaced(record, value_columns)
    if not values:
        return bool(words)
    return (
        len(words) >= values
        or min(value_columns, default=0) in words
        or any(normalize(cell) in wanted for cell in record[:_SAMPLED_CELLS])
    )


def _join_header(
    records: Sequence[Record],
    run: list[int],
    value_columns: frozenset[int],
    wanted: Collection[str],
) -> tuple[list[str], wide.WideColumns, int]:
    """The names, their two levels if they have them, and the first record below them."""
    following = islice(filter(any, records[run[-1] + 1 :]), 1)
    last = [*(records[at] for at in run), *following]
    index = next((r for r in last[1:] if _filled(r) == 1 and normalize(r[0]) in TIME_NAMES), None)

    def score(at: int) -> tuple[bool, bool, int, int]:
        record = records[at]
        expected = index is None and not {*wanted, *TIME_NAMES}.isdisjoint(map(normalize, record))
        return expected, not _values(record), len({record[0], *filter(None, record)}), -at

    best = max(run, key=score)
    start = best + 1
    for record in records[start:]:
        labels = not _values(record) and len(_misplaced(record, value_columns)) > 1
        if any(record) and not (record is index or _is_units(record) or labels):
            break
        start += 1
    names = list(records[best])
    levels = [records[at] for at in run if at < start and len(records[at]) == len(names)]
    levels = [level for level in levels if level is not index and not _is_units(level)]
    if len(levels) == 1 and run[0] and len(above := records[run[0] - 1]) == len(names):
        levels = [above, *levels] if above[1:2] != [""] else levels  # its cells may be merged
    if len(levels) == 2 and (named := _two_level_names(levels[0], levels[1])):
        corner = [level[0] for level in (index, names, *levels) if level and level[0]]
        first = next((cell for cell in corner if cell not in _LEVEL_NAMES), "")
        return [first, *named[0]], named[1], start
    if len(levels) > 1 and len({*names} - {""}) < _filled(names):
        names = [" ".join(parts).strip() for parts in zip(*levels, strict=True)]
    if index is not None:
        names[0] = index[0]
    return names, {}, start


def _is_units(record: Record) -> bool:
    """Whether it holds only units in brackets or dashes, or starts with a dash and has no value."""
    marks = [bool(_UNIT.fullmatch(cell) or _DASHES.fullmatch(cell)) for cell in record if cell]
    dashed = any(map(_DASHES.fullmatch, record)) and not _is_word(record[0])
    return any(marks) and (all(marks) or (dashed and not _values(record)))


def _two_level_names(upper: Record, lower: Record) -> tuple[list[str], wide.WideColumns] | None:
    """Of the columns after the first, as pandas writes fields over tickers, or the reverse."""
    spread = list(upper[1:])
    for at in range(1, len(spread)):
        spread[at] = spread[at] or spread[at - 1]
    pairs = [(a if b else own, b) for a, own, b in zip(spread, upper[1:], lower[1:], strict=True)]
    names = [" ".join(pair).strip() for pair in pairs]
    levels = {name: pair for name, pair in zip(names, pairs, strict=True) if all(pair)}
    return (names, levels) if wide.two_levels(levels) else None


def is_footer(record: Record, header: Header) -> bool:
    """Whether a last record is a note or a total. One that was merely cut short is not."""
    first = next((cell for cell in record if cell), "")
    if len(header.names) == 1 or not _is_word(first):
        return not first
    short = len(record) < len(header.names)
    prose = first.count(" ") > 2 or ":" in first or first.startswith(("#", "`", "©"))
    if 0 in header.value_columns and record[0]:
        note = not _values(record) and (prose or _filled(record) == 1)
        return short or note or bool(_TOTAL.match(first))
    if _TOTAL.match(first):
        return "" in record[: min(header.value_columns, default=0) + 1]
    return prose and (_filled(record) == 1 or (short and not _values(record)))


def _tables(
    sheet: Sheet, filled: NDArray[np.int64], options: ReadOptions, wanted: Collection[str]
) -> Iterator[tuple[Header, int, int]]:
    """Each table's header, first record and end. A gap and then new names start a new table."""
    count = filled.size
    after_gap = np.flatnonzero((filled[:-2] <= 1) & (filled[1:-1] > 1)) + 1
    leading = sheet.cells.gather(sheet.starts[after_gap]) + sheet.cells.gather(
        sheet.starts[after_gap] + 1
    )
    after_gap = after_gap[leading.str.contains(r"^\D").to_numpy()]
    top = int(np.argmax(filled > 0)) if count else 0
    for _ in range(_MAX_TABLES):
        window = [sheet.record(at) for at in range(top, min(top + WINDOW, count))]
        header = find_header(window, options, wanted)
        start, end = top + header.start, count
        for at in after_gap[after_gap > start + 1].tolist():
            record = sheet.record(at)
            wordy = _misplaced(record, header.value_columns) and not _values(record)
            if wordy and _values(sheet.record(at + 1)):
                end = at
                break
        yield header, start, end
        if end == count:
            return
        top = end


def find_table(sheet: Sheet, options: ReadOptions, wanted: Collection[str], number: int) -> Cells:
    """The sheet's table of that number, or its only table if 0, with every record accounted for."""
    filled = sheet.filled()
    tables = list(_tables(sheet, filled, options, wanted))
    if number > len(tables) or (not number and len(tables) > 1):
        firsts = (min(start, filled.size - 1) for _, start, _ in tables[:20])
        starts = ", ".join(f"{sheet.lines[at]}{_title(sheet, filled, at)}" for at in firsts)
        raise InvalidInputError(
            f"The file holds {len(tables)} table(s), with first rows on {sheet.unit} {starts}; "
            f"pick one with `table`, from table=1 to table={len(tables)}."
        )
    header, start, end = tables[max(number, 1) - 1]
    rows = start + np.flatnonzero(filled[start:end])
    kept = rows.size
    while kept > max(1, rows.size - WINDOW) and is_footer(sheet.record(rows[kept - 1]), header):
        kept -= 1
    # The title of the next table is no row of this one, whatever it looks like.
    while end < filled.size and kept > 1 and filled[rows[kept - 1]] == 1:
        if not _is_word(sheet.record(rows[kept - 1])[0]):
            break
        kept -= 1
    notes = header.notes
    if kept < rows.size:
        notes += (f"Footer lines skipped: {rows.size - kept}, from {_place(sheet, rows[kept])}.",)
    rows = rows[:kept]
    return Cells(
        _gather(sheet, rows, filled[rows], header.names),
        place=lambda row: _place(sheet, rows[row]),
        typed=False,
        missing_words=tables[0][0].missing_words,
        notes=notes,
        levels=header.levels,
    )


def _title(sheet: Sheet, filled: NDArray[np.int64], start: int) -> str:
    """The lone cell just above a table's header, in brackets, if there is one."""
    if start < 2 or filled[start - 2] != 1:
        return ""
    return f" ({quoted(''.join(sheet.record(start - 2)))})"


def _place(sheet: Sheet, record: int) -> str:
    return f"{sheet.unit} {sheet.lines[record]}"


def _gather(
    sheet: Sheet, rows: NDArray[np.int64], filled: NDArray[np.int64], names: list[str]
) -> pl.DataFrame:
    """The rows as columns. A row with too few cells, or too many that are filled, is an error."""
    starts, widths = sheet.starts[rows], np.diff(sheet.starts)[rows]
    needed = max((at + 1 for at, name in enumerate(names) if name), default=1)
    ragged = widths < needed
    columns = []
    if not ragged.any():
        cells, gathered = sheet.cells.set(blank := sheet.cells == "", None), np.zeros_like(filled)
        present = ~blank.to_numpy()
        for at in range(min(len(names), widths.min(initial=len(names)))):
            columns.append(cells.gather(starts + at))
            gathered += present[starts + at]
        ragged = filled > gathered
    if ragged.any():
        at = int(ragged.argmax())
        raise InvalidInputError(
            f"There are {widths[at]} cells on {_place(sheet, rows[at])}, but {needed} column "
            f"names: {quoted(','.join(sheet.record(rows[at])))}. Complete or remove it, and put "
            "quotes around any cell that holds the separator."
        )
    return named(columns, names)


def named(columns: Sequence[pl.Series], names: Sequence[str]) -> pl.DataFrame:
    """The columns under their names, without those that have neither a name nor a value."""
    kept = [(c, name) for c, name in zip(columns, names, strict=False) if name or c.count()]
    final = column_names([re.sub(r"^'(?='*[=+\-@])", "", name) for _, name in kept])
    return pl.DataFrame([column.alias(name) for (column, _), name in zip(kept, final, strict=True)])

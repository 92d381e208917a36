"""Gives each column its type, by the conventions of the whole file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from lookalike.errors import InvalidInputError, quoted
from lookalike.specs.datasets import ColumnInfo, ColumnType, DateOrder, DecimalMark, ReadOptions
from lookalike.tables.readers import batched, dates, numbers
from lookalike.tables.readers.conventions import MISSING_TEXT
from lookalike.tables.readers.dates import AmbiguousError, as_text
from lookalike.tables.table import Cells, Column, split_list
from lookalike.tables.writing import FORMULA

_SAMPLE = 512  # cells that rule a type out, before the whole column is tried
_DATE_LIKE = r"^\d{4}[-/]\d\d\b|\w[-/. ]\w+,?[-/. ]\d{2,4}\b"
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class _Context:
    cells: Cells
    options: ReadOptions
    time: str | None
    entity: str | None
    final: bool = False  # whether the other columns have been heard
    decimal: DecimalMark | None = None  # what they agree on
    order: DateOrder | None = None
    quotes_numbers: bool = False  # whether one of them held its numbers as text


def type_columns(
    cells: Cells,
    options: ReadOptions,
    time: str | None,
    entity: str | None,
    known: Mapping[str, ColumnInfo],
) -> list[Column]:
    """Every column, typed. `known` fixes some types, and conventions to fall back on."""
    context = _Context(cells, options, time, entity)
    done: dict[str, Column] = {}
    ambiguous = []
    columns = [_with_nulls(column, known.get(column.name), context) for column in cells.frame]
    unambiguous = _unambiguous_numbers(columns, known, context)
    for column in columns:
        try:
            done[column.name] = _type(
                column, known.get(column.name), context, unambiguous.get(column.name)
            )
        except AmbiguousError:
            ambiguous.append(column)
    marks = {typed.info.decimal for typed in done.values()} - {None}
    orders = {typed.info.date_order for typed in done.values()} - {None}
    context = replace(
        context,
        final=True,
        decimal=marks.pop() if len(marks) == 1 else None,
        order=orders.pop() if len(orders) == 1 else None,
        quotes_numbers=any(
            c.dtype == pl.String and c.name in done and done[c.name].info.type == "number"
            for c in columns
        ),
    )
    done.update({c.name: _type(c, known.get(c.name), context) for c in ambiguous})
    return [_with_file_mark(done[name], context.decimal) for name in cells.frame.columns]


def _with_file_mark(typed: Column, decimal: DecimalMark | None) -> Column:
    """A column of small whole numbers shows no mark, yet its next rows will use the file's."""
    if decimal and typed.info.type == "number" and typed.info.decimal is None:
        return typed.described(decimal=decimal)
    return typed


def _missing_words(known: ColumnInfo | None, context: _Context) -> tuple[str, ...]:
    words = (*split_list(context.options.missing), *context.cells.missing_words)
    return tuple(dict.fromkeys((*words, *(known.missing_words if known else ()))))


def _with_nulls(column: pl.Series, known: ColumnInfo | None, context: _Context) -> pl.Series:
    words = _missing_words(known, context)
    if isinstance(column.dtype, pl.Categorical | pl.Enum | pl.Time):
        column = column.cast(pl.String)
    if words and column.dtype == pl.String and column.name != context.entity:
        column = column.set(column.str.strip_chars().is_in(words), None)
    return column


def _unambiguous_numbers(
    columns: list[pl.Series], known: Mapping[str, ColumnInfo], context: _Context
) -> dict[str, Column]:
    """What `_type` would find, found quicker, for the columns that leave no doubt."""
    others = {context.time, *(name for name, info in known.items() if info.type != "number")}
    texts = [c for c in columns if c.dtype == pl.String and c.name not in others]
    given, typed = context.options.decimal, context.cells.typed
    return {
        values.name: _number_column(values, given or mark, signs)
        for values, mark, signs in batched.unambiguous_numbers(texts)
        if (given in (None, mark) if mark else not typed)
    }


def _type(
    column: pl.Series,
    known: ColumnInfo | None,
    context: _Context,
    unambiguous: Column | None = None,
) -> Column:
    words = _missing_words(known, context)
    kind = "time" if column.name == context.time else known and known.type
    typed = unambiguous or (
        _convert(column, kind, known, context) if kind else _infer(column, context)
    )
    values, info = typed.values, typed.info
    if words and info.type == "number":
        sentinels = pl.Series(words).cast(pl.Float64, strict=False).drop_nulls()
        values = values.set(values.is_in(sentinels.to_list()), None)
    if words and column.name not in (context.time, context.entity):
        read_as = f"{info.read_as}; missing: {', '.join(words)}"
        update = {"missing_words": words, "missing": values.null_count(), "read_as": read_as}
        info = info.model_copy(update=update)
    return Column(values, info, typed.wall)


def _typed(values: pl.Series, kind: ColumnType, read_as: str, **conventions: Any) -> Column:
    info = ColumnInfo(
        name=values.name, type=kind, read_as=read_as, missing=values.null_count(), **conventions
    )
    return Column(values, info)


def _convert(
    column: pl.Series, kind: ColumnType, known: ColumnInfo | None, context: _Context
) -> Column:
    if kind == "text":
        return _text(column, context)
    if kind == "time":
        return _times(column, known, context)
    if kind == "boolean":
        return _booleans(column, context)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = _finite(column.cast(pl.Float64))
        return _typed(values, "number", "numbers", decimal=_point(values, context))
    text = as_text(column)
    return _numbers(text, numbers.readings(text), known, context)


def _infer(column: pl.Series, context: _Context) -> Column:
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return _convert(column, "number", None, context)
    if column.dtype == pl.Boolean:
        return _booleans(column, context)
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return _times(column, None, context)
    present = column.drop_nulls()
    sample = numbers.blank_missing(present.gather_every(present.len() // _SAMPLE + 1)).drop_nulls()
    if sample.len() and sample.str.to_lowercase().is_in(list(_BOOLEANS)).all():
        words = numbers.blank_missing(present).str.to_lowercase()
        if not context.cells.typed and words.is_in(list(_BOOLEANS)).all():
            return _booleans(column, context)
    if 4 * sample.str.contains(r"\d").sum() < sample.len() or _holds_codes(present, context):
        return _text(column, context)
    if 4 * min(r.invalid.len() for r in numbers.readings(sample).values()) <= 3 * sample.len():
        readings = numbers.readings(column)
        if any(r.values.count() >= r.invalid.len() for r in readings.values()):
            return _numbers(column, readings, None, context)
    if sample.len() and 2 * sample.str.contains(_DATE_LIKE).sum() >= sample.len():
        return _times_or_text(column, context)
    return _text(column, context)


def _holds_codes(present: pl.Series, context: _Context) -> bool:
    """Digits that name something: 0700, or any that a typed format singles out as text."""
    if context.cells.typed and not present.str.contains(r"\d").any():
        return True
    if context.cells.typed and present.str.contains(r"^-?\d+$").all():
        if not context.final:
            raise AmbiguousError("The other columns will tell whether these are codes.")
        if not context.quotes_numbers:
            return True
    padded = present.str.contains(r"^\s*0\d+\s*$").any()
    return padded and not present.str.contains(r"\d[.,]\d").any()


def _text(column: pl.Series, context: _Context) -> Column:
    text = as_text(column)
    if not context.cells.typed:
        text = text.str.strip_chars()
        if text.str.starts_with("'").any():  # as `write` shields text from spreadsheets
            text = text.str.replace(f"^'({FORMULA})", "${1}")
    verbatim = context.cells.typed or column.name == context.entity
    if (blank := text == "" if verbatim else text.is_in(MISSING_TEXT)).any():
        text = text.set(blank, None)
    return _typed(text, "text", "text")


def _booleans(column: pl.Series, context: _Context) -> Column:
    if column.dtype != pl.Boolean:
        words = numbers.blank_missing(as_text(column)).str.to_lowercase()
        meanings = {**_BOOLEANS, "1": True, "0": False}
        if (invalid := (~words.is_in(list(meanings))).arg_true()).len():
            where = _cell(as_text(column), invalid[0], context)
            raise InvalidInputError(f"{where}, which is not true or false; correct it.")
        column = words.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    return _typed(column, "boolean", "true or false")


def _times(column: pl.Series, known: ColumnInfo | None, context: _Context) -> Column:
    options, stored_order = context.options, known.date_order if known else None
    hints = dates.TimeHints(
        context.cells.place,
        timezone=options.timezone or (known.timezone if known else None),
        order=options.date_order,
        format=options.time_format if column.name == context.time else None,
        usual_order=(context.order or stored_order) if context.final else None,
        usual_format=known.time_format if known else None,
        final=context.final,
    )
    times = dates.read_column(column, hints)
    typed = _typed(
        times.values.alias(column.name),
        "time",
        times.read_as,
        date_order=times.order,
        time_format=times.format,
        timezone=hints.timezone,
        written_as=times.written_as,
        time_unit=getattr(column.dtype, "time_unit", "us"),
    )
    return replace(typed, wall=times.wall)


def _times_or_text(column: pl.Series, context: _Context) -> Column:
    """A side column that cannot be read as times is kept as written, with the reason."""
    try:
        return _times(column, None, context)
    except InvalidInputError as error:
        if isinstance(error, AmbiguousError) and not context.final:
            raise
        return _typed(_text(column, context).values, "text", f"text, not times: {error}")


def _numbers(
    text: pl.Series,
    readings: dict[DecimalMark, numbers.NumberReading],
    known: ColumnInfo | None,
    context: _Context,
) -> Column:
    mark: DecimalMark | None = context.options.decimal
    if mark and mark not in readings:
        readings = numbers.readings(text, thorough=True)
    mark = mark or min(readings, key=lambda m: readings[m].invalid.len())
    reading = readings[mark]
    if reading.invalid.len():
        problem = (
            f"{_cell(text, reading.invalid[0], context)}, which is not a number"
            f"{' with a decimal comma' if mark == ',' else ''}; correct it, "
            f"or take it for a missing value with missing={quoted(text[reading.invalid[0]])}"
        )
        if known and not known.problem:
            raise InvalidInputError(
                f"{problem}. If the column is not meant to hold numbers, upload the dataset again "
                "with replace=true, since an append changes no type."
            )
        problem += f", or keep the column as text with text={quoted(text.name)}."
        decimal = mark if text.str.contains(rf"[{mark}]\d").any() else None
        return _number_column(reading.values, decimal, reading.marks).described(problem=problem)
    if context.options.decimal is None:
        if len(readings) == 1:
            mark = mark if text.str.contains(rf"[{mark}]\d").any() else None
        elif not any(r.invalid.len() for r in readings.values()):
            differ = (readings["."].values != readings[","].values).arg_true()
            mark = _settle_mark(text, differ[0], known, context) if differ.len() else None
            reading = readings[mark or "."]
    return _number_column(reading.values, mark, reading.marks)


def _number_column(values: pl.Series, mark: DecimalMark | None, signs: tuple[str, ...]) -> Column:
    read_as = ("numbers with a decimal comma" if mark == "," else "numbers", *signs)
    return _typed(_finite(values), "number", "; ".join(read_as), decimal=mark)


def _settle_mark(
    text: pl.Series, row: int, known: ColumnInfo | None, context: _Context
) -> DecimalMark:
    """The mark of a column in which every number is like 1,234 or 1.234."""
    if context.final:
        plain = not text.str.contains(",", literal=True).any()
        stored = known.decimal if known else None
        # A dataset's decimal comma says little of 1.234 in a file that commas separate.
        contradicted = stored == "," and plain and context.cells.separator == ","
        if mark := context.decimal or (None if contradicted else stored):
            return mark
        # Only the semicolon, which exists to free the comma, casts doubt on a plain 1.234.
        if plain and not contradicted and context.cells.separator != ";":
            return "."
    raise AmbiguousError(
        f"{_cell(text, row, context)}, whose mark may separate decimals or thousands, and no "
        "other number settles it; give decimal='.' or decimal=','."
    )


def _point(values: pl.Series, context: _Context) -> DecimalMark | None:
    """Fractions that the CSV library parsed were written with a decimal point."""
    if context.cells.separator is None:
        return None
    return "." if (values.head(_SAMPLE).to_numpy() % 1 > 0).any() else None


def _finite(values: pl.Series) -> pl.Series:
    if values.sum() * 0 == 0:  # one pass without a copy shows that all are finite
        return values
    return values.set(~values.is_finite(), None)


def _cell(text: pl.Series, row: int, context: _Context) -> str:
    return f"Column {quoted(text.name)} has {quoted(text[row])} on {context.cells.place(row)}"

"""Columns of numbers as people write them: $1,234.50, 9.925,89, (3.2), -0.24%, 287.86K."""

from dataclasses import dataclass

import polars as pl

from lookalike.specs.datasets import DecimalMark
from lookalike.tables.readers.conventions import CURRENCY, EXPONENTS, MISSING_WORDS

_SUFFIX = "|".join(EXPONENTS)
_TAIL = rf"(?:[eE][+-]?[0-9]+| ?(?:{_SUFFIX}))?$"
_GROUPED = "[1-9][0-9]{0,2}(?:[%s '][0-9]{3})+"
_LAKHS = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_SPELLINGS: dict[DecimalMark, str] = {
    ".": rf"^[+-]?(?:(?:[0-9]+|{_GROUPED % ','}|{_LAKHS})(?:\.[0-9]+|\.$)?|\.[0-9]+){_TAIL}",
    ",": rf"^[+-]?(?:(?:[0-9]+|{_GROUPED % '.'})(?:,[0-9]+)?|,[0-9]+){_TAIL}",
}
# A plain number that a decimal-comma file would mean differently, or in the same way.
_AMBIGUOUS = r"^\s*[+-]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})\s*$"
SIGNS = (
    ("currency signs dropped", CURRENCY),
    ("percentages divided by 100", "%"),
    ("K, M, B and T multiplied out", "[0-9] ?(?:[KkMBT]|bn)$"),
)


@dataclass(frozen=True, eq=False)
class NumberReading:
    """A column under one decimal mark. `invalid` are the rows that hold something else."""

    values: pl.Series
    invalid: pl.Series
    marks: tuple[str, ...] = ()  # what was interpreted, in words


def blank_missing(text: pl.Series) -> pl.Series:
    """Trimmed text, with the words that mean 'no value' as null."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(list(MISSING_WORDS)), None)


def readings(text: pl.Series, thorough: bool = False) -> dict[DecimalMark, NumberReading]:
    """The column under each decimal mark. Unless `thorough`, only the mark of plain numbers."""
    for mark in () if thorough else _SPELLINGS:
        if (values := _read_plain(text, mark)) is not None:
            return {mark: NumberReading(values, pl.Series(dtype=pl.UInt32))}
    text = blank_missing(text)
    bare = _undecorated(text)
    marks = tuple(sign for sign, pattern in SIGNS if text.str.contains(pattern).any())
    return {mark: _read(bare, mark, marks) for mark in _SPELLINGS}


def _read_plain(text: pl.Series, decimal: DecimalMark) -> pl.Series | None:
    """The numbers, if they have no signs or grouping and can only be meant with this mark."""
    if decimal == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    values = text.str.strip_chars().cast(pl.Float64, strict=False)
    failed = values.null_count() > text.null_count()
    if failed and blank_missing(text.filter(values.is_null())).count():
        return None
    numbers = text.filter(values.is_finite())
    unambiguous = (
        not numbers.head(1000).str.contains(_AMBIGUOUS).all()
        or not numbers.str.contains(".", literal=True).any()
        or not numbers.str.contains(_AMBIGUOUS).all()
    )
    return values if unambiguous else None


def _undecorated(text: pl.Series) -> pl.Series:
    return (
        text.str.normalize("NFKC")
        .str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
        .str.replace(f"^([(+-]?) ?(?:{CURRENCY}) *| ?(?:{CURRENCY})$", "${1}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    )


def _read(bare: pl.Series, decimal: DecimalMark, marks: tuple[str, ...]) -> NumberReading:
    # A suffix becomes an exponent, so that 287.86K is rounded once, to exactly 287860.
    swaps = {"," if decimal == "." else ".": "", decimal: ".", " ": "", "'": "", **EXPONENTS}
    fits = bare.str.contains(_SPELLINGS[decimal])
    values = bare.str.replace_many(list(swaps), list(swaps.values())).cast(pl.Float64, strict=False)
    return NumberReading(values.set(~fits, None), (~fits).arg_true(), marks)

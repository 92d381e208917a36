"""Columns of numbers as people write them: $1,234.50, 9.925,89, (3.2), -0.24%, 287.86K."""

from dataclasses import dataclass

import polars as pl

from lookalike.specs.datasets import DecimalMark
from lookalike.tables.conventions import CURRENCY, EXPONENTS, MISSING_WORDS

_SUFFIX = "|".join(EXPONENTS)
_TAIL = rf"(?:[eE][+-]?[0-9]+| ?(?:{_SUFFIX}))?$"
_GROUPED = "[1-9][0-9]{0,2}(?:[%s '][0-9]{3})+"
_LAKHS = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_SPELLINGS: dict[DecimalMark, str] = {
    ".": rf"^[+-]?(?:(?:[0-9]+|{_GROUPED % ','}|{_LAKHS})(?:\.[0-9]*)?|\.[0-9]+){_TAIL}",
    ",": rf"^[+-]?(?:(?:[0-9]+|{_GROUPED % '.'})(?:,[0-9]+)?|,[0-9]+){_TAIL}",
}
# A plain number that a decimal-comma file would mean differently, or in the same way.
UNDECIDED = r"^[+-]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"


@dataclass(frozen=True, eq=False)
class Reading:
    """A column under one decimal mark. `strays` are the rows that hold something else."""

    values: pl.Series
    strays: pl.Series
    marks: tuple[str, ...] = ()  # what was interpreted, in words


def blank_missing(text: pl.Series) -> pl.Series:
    """Trimmed text, with the words that mean 'no value' as null."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(list(MISSING_WORDS)), None)


def readings(text: pl.Series, thorough: bool = False) -> dict[DecimalMark, Reading]:
    """The column under each decimal mark; plain numbers skip the comma unless `thorough`."""
    plain = text.cast(pl.Float64, strict=False)
    failed = plain.is_null() & text.is_not_null()
    all_plain = not failed.any() or blank_missing(text.filter(failed)).count() == 0
    if all_plain and not thorough and _shows_point(text, plain):
        return {".": Reading(plain, pl.Series(dtype=pl.UInt32))}
    text = blank_missing(text)
    bare = _undecorated(text)
    marks = tuple(
        mark
        for mark, pattern in (
            ("currency signs dropped", CURRENCY),
            ("percentages divided by 100", "%"),
            ("K, M, B and T multiplied out", "[0-9] ?(?:[KkMBT]|bn)$"),
        )
        if text.str.contains(pattern).any()
    )
    return {mark: _read(bare, mark, marks) for mark in _SPELLINGS}


def _shows_point(text: pl.Series, plain: pl.Series) -> bool:
    """Whether these plain numbers can only be meant with a decimal point, or have no mark."""
    numbers = text.filter(plain.is_finite())
    return (
        not numbers.head(1000).str.contains(UNDECIDED).all()
        or not numbers.str.contains(".", literal=True).any()
        or not numbers.str.contains(UNDECIDED).all()
    )


def _undecorated(text: pl.Series) -> pl.Series:
    return (
        text.str.normalize("NFKC")
        .str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
        .str.replace(f"^([(+-]?) ?(?:{CURRENCY}) *| ?(?:{CURRENCY})$", "${1}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    )


def _read(bare: pl.Series, decimal: DecimalMark, marks: tuple[str, ...]) -> Reading:
    # A suffix becomes an exponent, so that 287.86K is rounded once, to exactly 287860.
    swaps = {"," if decimal == "." else ".": "", decimal: ".", " ": "", "'": "", **EXPONENTS}
    fits = bare.str.contains(_SPELLINGS[decimal])
    values = bare.str.replace_many(list(swaps), list(swaps.values())).cast(pl.Float64, strict=False)
    return Reading(values.set(~fits, None), (~fits).arg_true(), marks)

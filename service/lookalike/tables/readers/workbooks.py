"""Excel workbooks. Each is sized up before it is decoded."""

import io
import re
import zipfile
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers import layout
from lookalike.tables.readers.binary import unzip
from lookalike.tables.readers.limits import check_bytes, check_shape
from lookalike.tables.table import Cells

_SPREADSHEET_CELL_BYTES = 32  # the library holds every cell between the outermost ones


def check_xlsx(archive: zipfile.ZipFile, limits: ReadLimits) -> None:
    """Refuse a workbook that is small only because its cells are far apart or share text."""
    longest = shared = 0
    for name in archive.namelist():
        xml = unzip(archive, name)
        if "sharedstrings" in name.lower():
            longest = max(map(len, xml.split(b"</si>")))
        elif letters := set(re.findall(rb"""r=["']([A-Z]{1,7})[0-9]""", xml)):
            last = max(letters, key=lambda letter: (len(letter), letter))
            width = sum((code - 64) * 26**at for at, code in enumerate(reversed(last)))
            height = max(map(int, re.findall(rb"""r=["'][A-Z]*([0-9]{1,10})""", xml)))
            check_bytes(_SPREADSHEET_CELL_BYTES * width * height, limits)
            shared += xml.count(b't="s"')
    check_bytes(longest * shared, limits)


def read_xlsx(
    body: bytes, options: ReadOptions, limits: ReadLimits, wanted: Collection[str]
) -> Cells:
    import fastexcel

    book = fastexcel.read_excel(body)

    def load(name: str, kind: Any) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    sheets = {name: text for name in book.sheet_names if (text := load(name, "string")).height}
    return _find_table(sheets, lambda name: load(name, "float"), options, limits, wanted)


def read_xls(
    body: bytes, options: ReadOptions, limits: ReadLimits, wanted: Collection[str]
) -> Cells:
    """By xlrd, whose cells share their text, so that it can be measured before it is copied."""
    import xlrd  # type: ignore[import-untyped]

    book = xlrd.open_workbook(
        file_contents=body, logfile=io.StringIO(), ragged_rows=True, on_demand=True
    )

    def text(kind: int, value: Any) -> str | None:
        if kind == xlrd.XL_CELL_DATE:
            return str(xlrd.xldate_as_datetime(value, book.datemode))
        if kind == xlrd.XL_CELL_NUMBER:
            return repr(value).removesuffix(".0")
        if kind == xlrd.XL_CELL_BOOLEAN:
            return str(bool(value))
        return value if kind == xlrd.XL_CELL_TEXT else None

    sheets, size = {}, 0
    for sheet in book:
        size += _SPREADSHEET_CELL_BYTES * sheet.nrows * sheet.ncols
        check_bytes(size, limits)
        rows = [
            list(map(text, sheet.row_types(at), sheet.row_values(at))) for at in range(sheet.nrows)
        ]
        size += sum(len(cell) for row in rows for cell in row if cell)
        check_bytes(size, limits)
        if columns := [pl.Series(column, dtype=pl.String) for column in zip_longest(*rows)]:
            sheets[sheet.name] = pl.DataFrame({str(at): c for at, c in enumerate(columns)})
    return _find_table(
        sheets, lambda name: sheets[name].cast(pl.Float64, strict=False), options, limits, wanted
    )


def _find_table(
    sheets: dict[str, pl.DataFrame],
    numbers_of: Callable[[str], pl.DataFrame],
    options: ReadOptions,
    limits: ReadLimits,
    wanted: Collection[str],
) -> Cells:
    if not sheets:
        raise InvalidInputError("The workbook is empty; send a header and at least one row.")
    name = _pick_sheet(sheets, options.table)
    check_shape(*sheets[name].shape, limits)
    number = (options.table or 0) if len(sheets) == 1 else 0
    cells = layout.find_table(_sheet(sheets[name], numbers_of(name)), options, wanted, number)
    if len(sheets) == 1:
        return cells
    return replace(cells, notes=(f"Read sheet {quoted(name)} of {len(sheets)}.", *cells.notes))


def _pick_sheet(sheets: dict[str, pl.DataFrame], number: int | None) -> str:
    """The numbered sheet, or the only one with rows of figures, as opposed to a cover or notes."""
    names = list(sheets)
    if number and len(names) > 1:
        names = names[number - 1 : number]
    elif len(names) > 1:
        figures = pl.any_horizontal(pl.all().cast(pl.Float64, strict=False).is_not_null()).sum()
        names = [name for name in names if sheets[name].select(figures).item() > 1]
    if len(names) != 1:
        raise InvalidInputError(
            f"The workbook has data on the sheets {listed(list(sheets))}; "
            f"pick one with `table`, from table=1 to table={len(sheets)}."
        )
    return names[0]


def _sheet(text: pl.DataFrame, exact: pl.DataFrame) -> layout.Sheet:
    """The library rounds a number that it gives as text, so its digits are put back."""
    cells, numbers = (pl.concat(frame.get_columns(), rechunk=True) for frame in (text, exact))
    rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    cells = numbers.cast(pl.String).zip_with(rounded, cells).fill_null("").str.strip_chars()
    by_row = np.arange(cells.len()).reshape(text.width, text.height).T.ravel()
    rows = np.arange(text.height + 1)
    return layout.Sheet(cells.gather(by_row), rows * text.width, rows[1:], "row")

"""A report's tables in a terminal."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from lookalike.cli.advice import as_flags
from lookalike.cli.plain_text import printable
from lookalike.report.page import Cell, TextTable
from lookalike.specs.backtests import Verdict

_STYLES = {"good": "green", "bad": "red", "": ""}


def new_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def as_grid(table: TextTable, most: int | None = None) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for place, name in enumerate(table.header):
        grid.add_column(
            name, justify="left" if place < table.text_columns else "right", overflow="fold"
        )
    for row in table.rows[:most]:
        cells = (Cell(cell) if isinstance(cell, str) else cell for cell in row)
        grid.add_row(*(Text(printable(cell.text), _STYLES[cell.tone]) for cell in cells))
    if len(table.rows) > grid.row_count:
        grid.caption = f"The best {grid.row_count} of {len(table.rows)}"
    return grid


def show_verdict(console: Console, verdict: Verdict) -> None:
    console.print(verdict.headline, style="bold")
    for finding in verdict.findings:
        console.print(f"- {as_flags(finding)}")

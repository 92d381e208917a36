"""What `lookalike backtest` shows and writes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import rich.box
import rich.table
from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from lookalike import evaluate, forecast
from lookalike.cache import Cache
from lookalike.cli import compiling
from lookalike.cli.backtest_inputs import Source
from lookalike.errors import InvalidInputError
from lookalike.report import backtest_tables, backtests
from lookalike.report.page import Cell, Table
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.tables import writing
from lookalike.tables.table import listed, quoted
from lookalike.work import Evaluation, LocalRunner

_FORMATS = {
    ".parquet": writing.PARQUET,
    ".csv": writing.CSV,
    ".json": writing.JSON,
    ".arrow": writing.ARROW,
}
_STYLES = {"good": "green", "bad": "red", "": ""}
_CANDIDATES_SHOWN = 10


@dataclass(frozen=True)
class Outputs:
    report: Path | None
    rows: Path | None

    @classmethod
    def checked(cls, source: Path, report: Path | None, rows: Path | None) -> Self:
        """Refuse before the work what could not be saved after it."""
        report, rows = (path and path.expanduser() for path in (report, rows))
        if rows and rows.suffix.lower() not in _FORMATS:
            raise InvalidInputError(
                f"--rows {quoted(rows.name)} names no format; end it in {listed(list(_FORMATS))}."
            )
        taken = [source.expanduser()]
        for path in filter(None, (report, rows)):
            if any(_same(path, other) for other in taken):
                raise InvalidInputError(
                    f"Writing {quoted(path)} would replace the data or the other output; choose "
                    "another name."
                )
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise _unwritable(path, "it is not a file in a writable folder")
            taken.append(path)
        return cls(report, rows)

    def write(self, done: Evaluation[BacktestResult]) -> None:
        if self.rows:
            _save(self.rows, writing.write(done.rows, _FORMATS[self.rows.suffix.lower()]))
        if self.report:
            _save(self.report, backtests.render(done.result, done.rows).encode())


def run(
    source: Source, request: BacktestRequest, where: dict[str, str]
) -> Evaluation[BacktestResult]:
    """With a progress bar on stderr, if that is a terminal."""
    console = _console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with compiling.announced(), bar:
        task = bar.add_task("Backtesting", total=1)
        fitted = forecast.fit(source.table, source.spec, Backend(**where), Cache())
        runner = LocalRunner(lambda share: bar.update(task, completed=share))
        return evaluate.backtest(fitted, request, runner)


def summarise(source: Source, result: BacktestResult) -> None:
    console = _console()
    taken = ", ".join(f"{role} {name!r}" for role, name in source.columns.items() if name)
    for line in (
        f"Read {source.rows_read:,} rows: {taken}.",
        *source.table.notes,
        f"Target: {result.target}. Features: {', '.join(result.features)}.",
        backtest_tables.scope(result),
    ):
        console.print(_shown(line))
    console.print(_grid(backtest_tables.comparison(result)))
    if result.panel:
        console.print(_grid(backtest_tables.ranking(result)))
    if result.candidates:
        console.print(_grid(backtest_tables.candidates(result), _CANDIDATES_SHOWN))
    console.print(result.verdict.headline, style="bold")
    for finding in result.verdict.findings:
        console.print(f"- {finding}")


def _shown(text: str) -> str:
    """A terminal would obey the control characters in a file's text."""
    return text if text.isprintable() else ascii(text)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _grid(table: Table, most: int | None = None) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for place, name in enumerate(table.header):
        grid.add_column(
            name, justify="left" if place < table.text_columns else "right", overflow="fold"
        )
    for row in table.rows[:most]:
        cells = (Cell(cell) if isinstance(cell, str) else cell for cell in row)
        grid.add_row(*(Text(_shown(cell.text), _STYLES[cell.tone]) for cell in cells))
    if len(table.rows) > grid.row_count:
        grid.caption = f"The best {grid.row_count} of {len(table.rows)}"
    return grid


def _same(path: Path, other: Path) -> bool:
    both = path.exists() and other.exists()
    return path.samefile(other) if both else path.resolve() == other.resolve()


def _save(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, str(error.strerror)) from None
    _console(stderr=True).print(_shown(f"Wrote {path}"))


def _unwritable(path: Path, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{quoted(path)} cannot be written ({cause}); check the path.")

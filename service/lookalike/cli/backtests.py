"""What `lookalike backtest` runs and shows."""

from typing import Any

from rich.progress import Progress

from lookalike.cli import compiling
from lookalike.cli.inputs import Source
from lookalike.cli.plain_text import printable
from lookalike.cli.rich_text import as_grid, new_console, show_verdict
from lookalike.local.model import Model
from lookalike.report import backtest_tables
from lookalike.report.results import Results
from lookalike.specs.backtests import BacktestResult

_CANDIDATES_SHOWN = 10


def run(
    source: Source, request: dict[str, Any], where: dict[str, Any], scheduler: str | None
) -> Results[BacktestResult]:
    """With a progress bar on stderr, if that is a terminal."""
    console = new_console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with compiling.announced(), bar:
        task = bar.add_task("Backtesting", total=1)
        model = Model(**source.spec, **where).fit(source.table)
        return model.backtest(
            progress=lambda share: bar.update(task, completed=share), scheduler=scheduler, **request
        )


def summarise(source: Source, result: BacktestResult) -> None:
    console = new_console()
    taken = ", ".join(f"{role} {name!r}" for role, name in source.columns.items() if name)
    for line in (
        f"Read {source.table.frame.height:,} rows: {taken}.",
        *source.table.notes,
        f"Target: {result.target}. Features: {', '.join(result.features)}.",
        backtest_tables.scope(result),
    ):
        console.print(printable(line))
    console.print(as_grid(backtest_tables.comparison(result)))
    if result.panel:
        console.print(as_grid(backtest_tables.ranking(result)))
    if result.candidates:
        console.print(as_grid(backtest_tables.candidates(result), _CANDIDATES_SHOWN))
    show_verdict(console, result.verdict)

"""What `lookalike backtest` shows and writes."""

from rich.progress import Progress

from lookalike import backtest, forecast
from lookalike.cli import compiling
from lookalike.cli.backtest_inputs import Source
from lookalike.cli.plain_text import printable
from lookalike.cli.rich_text import as_grid, new_console, show_verdict
from lookalike.cli.saving import Outputs, save, save_frame
from lookalike.report import backtest_tables, backtests
from lookalike.report.results import Results
from lookalike.runtime import cluster
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest, BacktestResult

_CANDIDATES_SHOWN = 10


def run(
    source: Source, request: BacktestRequest, where: dict[str, str], scheduler: str | None
) -> Results[BacktestResult]:
    """With a progress bar on stderr, if that is a terminal."""
    console = new_console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with compiling.announced(), bar:
        task = bar.add_task("Backtesting", total=1)
        runner = cluster.runner(scheduler, lambda share: bar.update(task, completed=share))
        fitted = forecast.fit(source.table, source.spec, Backend(**where), Cache())
        return backtest.run(fitted, request, runner)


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


def write(outputs: Outputs, done: Results[BacktestResult]) -> None:
    if outputs.rows:
        save_frame(outputs.rows, done.rows)
    if outputs.report:
        save(outputs.report, backtests.render(done.result, done.rows).encode())

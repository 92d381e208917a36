"""What `lookalike backtest` runs and shows."""

from typing import Any

from lookalike.cli import compiling
from lookalike.cli.inputs import Source
from lookalike.cli.plain_text import printable
from lookalike.cli.rich_text import as_grid, new_console, show_verdict
from lookalike.report import backtest_tables
from lookalike.report.results import Results
from lookalike.specs.backtests import BacktestResult

_CANDIDATES_SHOWN = 10


def run(
    source: Source,
    where: dict[str, Any],
    request: dict[str, Any],
    scheduler: str | None,
    as_json: bool,
) -> Results[BacktestResult]:
    with compiling.announced():
        model = source.fit(where)
        done = model.backtest(scheduler=scheduler, **request)
    if as_json:
        print(done.result.model_dump_json(indent=2))
    else:
        _summarise(source.describe(model), done)
    return done


def _summarise(preamble: list[str], done: Results[BacktestResult]) -> None:
    console, result = new_console(), done.result
    console.print(*preamble, printable(backtest_tables.scope(result, done.frame)), sep="\n")
    console.print(as_grid(backtest_tables.comparison(result)))
    if result.coverage and not result.outcomes:
        console.print(as_grid(backtest_tables.ranges(result)))
    if result.panel and not result.outcomes:
        console.print(as_grid(backtest_tables.ranking(result)))
    if result.candidates:
        console.print(as_grid(backtest_tables.candidates(result), _CANDIDATES_SHOWN))
    show_verdict(console, result.verdict)

"""Flags that several commands share, each defined once.

No spec is imported here, because help must not wait for pydantic. Tests hold each table of flags
to its spec's fields.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def flag(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def _optional(kind: Any, text: str, *names: str) -> Any:
    return Annotated[kind | None, flag(text, *names)]


_text = functools.partial(_optional, str)

File = Annotated[Path, typer.Argument(help="CSV, Parquet, Arrow, Excel or JSON.", metavar="FILE")]
AsJson = Annotated[bool, flag("Print JSON instead.", "--json")]
DataDir = Annotated[Path | None, flag("Where the data is kept; ./lookalike-data by default.")]
Engine = Annotated[str | None, flag("auto (the default), simd, faiss or torch.")]
Device = Annotated[str | None, flag("auto (the default), cpu or cuda.")]
Scheduler = Annotated[
    str | None, flag("Use this Dask scheduler's workers, as in tcp://HOST:8786.", metavar="ADDRESS")
]

_SHARED_FLAGS = {
    "lags": _text("Read features rows or a span earlier, as in infl=1,pb=45d."),
    "join": _optional(
        list[str],
        "A file whose columns serve as features, as they were known. Its read options, and "
        "columns, prefix, delay or max_age, follow it: accounts.csv,time=filed,period=quarter. "
        "Repeat it for each file.",
    ),
    "max_age": _text("How long an entity stays live after its latest row, such as 10d."),
    "returns_unit": _text("fraction or percent; judged from the values by default."),
    "within": _text("Take neighbours only with this column's same value."),
    "scaler": _text("standard, robust, minmax, none, quantile or rank."),
    "metric": _text("euclidean (the default), manhattan, cosine or mahalanobis."),
    "matrix": _text("A metric's matrix by rows, as in '2,1;1,2'."),
    "feature_weights": _text("Multipliers of the scaled features, as in infl=2,pb=0.5."),
}
STATE_FLAGS = {
    "price": _text("The column of prices."),
    "returns": _text("Instead of prices, the column of returns."),
    "volume": _text("The column of volumes, or 'none'."),
    "high": _text("With --low, the bars' ranges, which measure volatility better; or 'none'."),
    "low": _text("The column of lows."),
    "jumps": _text(
        "Of moves that look like splits: ignore takes them out, keep takes them as real."
    ),
}
MODEL_FLAGS = {
    "horizon": _text("How many bars ahead, or a span such as 30d; required. Several as 1,3,12."),
    "target": _text("return (the default), volatility, direction or a column; or several."),
    "target_timing": _text("Of a target column: forward or trailing."),
    "accumulate": _text("Of a trailing target over several rows: compound, sum or last."),
    "label_time": _text("The column of when each label was known, instead of a horizon."),
    "task": _text("classification, for classes that are numbers."),
    "features": _text("Comma-separated columns, or states such as return_5."),
    **STATE_FLAGS,
    "method": _text("calibrated (the default, unless --k is given) or plain, the textbook rule."),
    "k": _optional(int, "How many neighbours; learned by default.", "--k", "-k"),
    "spacing": _optional(int, "Keep neighbours more than this many bars apart."),
    "episodes": _text("Keep neighbours this long before the query and apart, such as 1y."),
    **_SHARED_FLAGS,
    "weights": _text("uniform or distance."),
    "aggregation": _text("mean or median."),
    "quantiles": _text("The levels to report, as in 0.05,0.5,0.95."),
    "shrinkage": _optional(float, "The share taken from the historical mean."),
    "max_distance": _optional(float, "Leave out farther neighbours."),
    "holes": _text("break (the default) ends labels at a hole; bridge counts every row as a bar."),
    # --missing is the read option.
    "incomplete": _text("For rows that lack a feature: drop or median."),
    "window": _text("Take neighbours only from this much history, such as 10y."),
    "embargo": _text("A wait after a label is known, such as 5d."),
    "refit_every": _text("When the scaler is relearned, such as 1y."),
    "pool": _text("Search all usable rows (usable, the default) or the fold's own (fold)."),
}
PEER_FLAGS = {
    "features": _text("The comma-separated characteristics; required."),
    "returns": _text("The column of returns; required."),
    "returns_timing": _text("trailing (a return ended at its row's time) or forward; required."),
    **_SHARED_FLAGS,
    "scaler": _text("rank (the default), standard, robust, minmax, quantile or none."),
    "window": _optional(int, "How many returns make an estimate; five years' by default."),
    "min_periods": _optional(int, "The fewest returns for one; half the window by default."),
    "own_weight": _optional(float, "The share taken from own history; 0 by default."),
}
READ_FLAGS = {
    "time": _text("The column of times; two columns as Date+Time."),
    "entity": _text("The column of tickers."),
    "period": _text("The column of the period that a row describes; --time is then its release."),
    "wide": _text("Each column is a ticker's, and its values take this name, such as Close."),
    "known_after": _text(
        "A span added to every time, such as 30m, for bars stamped at their open."
    ),
    "timezone": _text("The zone of times without an offset; UTC by default."),
    "date_order": _text("Settles dates such as 01/02/2020: dmy, mdy or ymd."),
    "time_format": _text("A strftime format, or what numbers count: s, ms, us, ns or excel."),
    "decimal": _text("The decimal mark: . or ,"),
    "names": _text("Comma-separated column names, for a file without a header."),
    "header": _text(
        "true or false: whether the first full row holds names, where that is unclear."
    ),
    "encoding": _text("The text encoding, such as cp1251, if not Unicode or cp1252."),
    "text": _text("Comma-separated columns to keep as text."),
    "missing": _text("Comma-separated words or numbers that also mean 'no value'."),
    "table": _text("Which table or sheet to read, counting from 1."),
}


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave, so that the others keep the library's defaults."""
    return {name: value for name, value in flags.items() if value is not None}


def with_flags(**groups: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Put each table of flags in place of the parameter of its name, which gets those given."""

    def expand(command: Command) -> Command:
        @functools.wraps(command)
        def wrapped(**flags: Any) -> None:
            grouped = {
                group: given(**{name: flags.pop(name) for name in names})
                for group, names in groups.items()
            }
            command(**grouped, **flags)

        parameters = [
            part
            for one in inspect.signature(command).parameters.values()
            for part in (_parameters(groups[one.name]) if one.name in groups else [one])
        ]
        vars(wrapped)["__signature__"] = inspect.Signature(parameters)
        wrapped.__annotations__ = {one.name: one.annotation for one in parameters}
        return wrapped

    return expand


def _parameters(flags: Mapping[str, Any]) -> list[inspect.Parameter]:
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in flags.items()
    ]

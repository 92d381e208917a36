"""What a backtest or a peer study gives its caller, the same in process and through a server."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import polars as pl

from lookalike import frames
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.report import notebook
from lookalike.specs.backtests import BacktestResult
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.peers import PeerStudyResult

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from lookalike.report.page import Report

M = TypeVar("M", bound=BacktestResult | PeerStudyResult)


@dataclass(frozen=True, eq=False, repr=False)
class Results(Generic[M]):
    """The scores are in `result`. Printing this shows their verdict."""

    result: M
    frame: pl.DataFrame  # `rows`, as polars and in UTC
    _output: frames.Output = "polars"
    _times: ColumnInfo | None = None  # how the dataset's times were written
    dataset: str | None = None  # for a study's report to name

    @property
    def rows(self) -> frames.Frame:
        """Every forecast or estimate, beside its outcome."""
        return frames.convert(frames.restore_times(self.frame, self._times), self._output)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained HTML page, which is also written to `path` if that is given."""
        from lookalike.report.page import to_html  # it loads plotly

        page = to_html(self._contents())
        if path is not None:
            try:
                Path(path).expanduser().write_text(page, encoding="utf-8")
            except OSError as error:
                raise InvalidInputError(
                    f"{str(path)[:200]!r} cannot be written ({error.strerror}); check the path."
                ) from None
        return page

    def plot(self, section: str | None = None) -> "Figure":
        """The charts of the report's section that has `section` in its title, or of its first."""
        drawn = {one.title: one.charts for one in self._contents().sections if one.charts}
        for title, charts in drawn.items():
            if (section or "").casefold() in title.casefold():
                return notebook.figure(charts)
        raise InvalidInputError(
            f"No section is named {quoted(section)}; use {listed(list(drawn))}."
        )

    def _contents(self) -> "Report":
        from lookalike.report import backtests, peers

        if isinstance(self.result, BacktestResult):
            return backtests.contents(self.result, self.frame)
        return peers.contents(self.result, self.frame, self.dataset)

    def _repr_html_(self) -> str:
        from lookalike.report import backtest_tables, peer_tables

        result, verdict = self.result, self.result.verdict
        if isinstance(result, BacktestResult):
            scope, table = (
                backtest_tables.scope(result, self.frame),
                backtest_tables.comparison(result),
            )
        else:
            scope, table = peer_tables.scope(result), peer_tables.scores(result)
        return notebook.to_html(verdict.headline, [scope, *verdict.findings], table)

    def __repr__(self) -> str:
        verdict = self.result.verdict
        return "\n- ".join([verdict.headline, *verdict.findings])

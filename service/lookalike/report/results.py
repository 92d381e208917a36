"""What a backtest or a peer study gives its caller, the same in process and through a server."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from lookalike import frames
from lookalike.errors import InvalidInputError
from lookalike.specs.backtests import BacktestResult
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.peers import PeerStudyResult

M = TypeVar("M", bound=BacktestResult | PeerStudyResult)


@dataclass(frozen=True, eq=False, repr=False)
class Results(Generic[M]):
    """The scores are in `result`. Printing this shows their verdict."""

    result: M
    frame: pl.DataFrame  # `rows`, as polars and in UTC
    _output: frames.Output = "polars"
    _times: ColumnInfo | None = None  # how the dataset's times were written

    @property
    def rows(self) -> frames.Frame:
        """Every forecast or estimate, beside its outcome."""
        return frames.convert(frames.restore_times(self.frame, self._times), self._output)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained HTML page, which is also written to `path` if that is given."""
        from lookalike.report import backtests, peers  # they load plotly

        if isinstance(self.result, BacktestResult):
            page = backtests.render(self.result, self.frame)
        else:
            page = peers.render(self.result, self.frame)
        if path is not None:
            try:
                Path(path).expanduser().write_text(page, encoding="utf-8")
            except OSError as error:
                raise InvalidInputError(
                    f"{str(path)[:200]!r} cannot be written ({error.strerror}); check the path."
                ) from None
        return page

    def __repr__(self) -> str:
        verdict = self.result.verdict
        return "\n- ".join([verdict.headline, *verdict.findings])

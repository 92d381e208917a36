"""Walk-forward backtests: every stored row forecast as of its own time, and scored honestly."""

from lookalike.backtest.runs import check, run

__all__ = ["check", "run"]

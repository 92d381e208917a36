"""Walk-forward backtests: every stored row forecast as of its own time, and scored honestly."""

from lookalike.evaluate.backtests import backtest, check

__all__ = ["backtest", "check"]

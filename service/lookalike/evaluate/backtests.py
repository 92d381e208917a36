"""A fitted model and a request to scores and rows."""

from lookalike.forecast import Fitted
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.work import Evaluation, Runner


def check(fitted: Fitted, request: BacktestRequest) -> None:
    """Raise now what is wrong with a request, so that a job need not start in order to fail."""
    raise NotImplementedError


def backtest(
    fitted: Fitted, request: BacktestRequest, runner: Runner
) -> Evaluation[BacktestResult]:
    """Forecast each stored row of the period as of its own time, and score the forecasts."""
    raise NotImplementedError

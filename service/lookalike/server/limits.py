"""The limits on a job. Those on a prediction are in `costs`, and on a table in its reader."""

from lookalike.errors import TooLargeError
from lookalike.forecast import Fitted
from lookalike.server.settings import Settings
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.peers import PeerSpec
from lookalike.tables import Table

_BACKTEST_BYTES_PER_ROW = 600
_PEER_BYTES_PER_ROW = 150
_BYTES_PER_VALUE = 24
_BYTES_PER_NEIGHBOR = 80
_NEIGHBORS_IN_A_CHUNK = 2**22


def check_grid(asked: BacktestRequest, settings: Settings) -> None:
    candidates = asked.grid.candidates if asked.grid else 1
    if candidates > settings.max_candidates:
        raise TooLargeError(
            f"The grid has {candidates:,} candidates, and the limit is {settings.max_candidates:,} "
            "(LOOKALIKE_MAX_CANDIDATES); list fewer."
        )


def backtest_bytes(fitted: Fitted, asked: BacktestRequest) -> int:
    """Beside the model: its rows and their scoring, a chunk, and a grid's other fits."""
    grid, rows, classes = asked.grid, fitted.summary.rows, fitted.history.classes
    columns = len(fitted.spec.quantiles) if classes is None else len(classes)
    features = sum(map(len, grid.features or ())) if grid else 0
    k = max(fitted.summary.k, *(grid.k or [1] if grid else [1]))
    outcomes = len(fitted.history.outcomes) or 1
    per_row = outcomes * (_BACKTEST_BYTES_PER_ROW + _BYTES_PER_VALUE * columns)
    per_row += _BYTES_PER_VALUE * features
    return rows * per_row + _BYTES_PER_NEIGHBOR * min(rows * k, _NEIGHBORS_IN_A_CHUNK)


def peers_bytes(table: Table, spec: PeerSpec, whole: bool) -> int:
    """A study reads the `whole` of each feature, and so do lags and joins."""
    features = len(spec.features) if whole or spec.joins else len(spec.lags)
    return table.frame.height * (_PEER_BYTES_PER_ROW + 8 * features)

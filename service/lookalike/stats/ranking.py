"""How well forecasts ordered the entities at each time: rank correlations and deciles."""

import numpy as np
import polars as pl

from lookalike.frames.series import as_keys
from lookalike.specs.backtests import Classes, Panel
from lookalike.stats.comparison import finite
from lookalike.stats.significance import diebold_mariano

_FEWEST_RANKED = 3
_DECILES = 10


def ranked(rows: pl.DataFrame, classes: Classes | None) -> pl.DataFrame | None:
    """`time`, `forecast`, `outcome` and `decile`, for the times with enough entities to rank.

    Of two classes, the second's probability is ranked; more classes have no order.
    """
    if classes is None:
        forecast, outcome = pl.col("prediction"), pl.col("target")
    elif len(classes.names) == 2:
        forecast = pl.nth(rows.get_column_index(f"probability_{classes.names[1]}"))
        outcome = pl.lit(as_keys(rows["target"]) == classes.names[1]).cast(pl.Float64)
    else:
        return None
    size, rank = pl.len().over("time"), pl.col("forecast")
    frame = (
        rows.select("time", forecast=forecast.rank().over("time"), outcome=outcome, size=size)
        .filter(pl.col("size") >= _FEWEST_RANKED)
        .with_columns(decile=((rank - 0.5) * _DECILES // pl.col("size")).cast(pl.Int8))
    )
    return None if frame.is_empty() else frame


def by_time(frame: pl.DataFrame) -> pl.DataFrame:
    """`time`, `rank_ic` and `spread`; null where ties or too few entities leave one undefined."""
    outcome, decile = pl.col("outcome"), pl.col("decile")
    spread = outcome.filter(decile == _DECILES - 1).mean() - outcome.filter(decile == 0).mean()
    return (
        frame.with_columns(place=outcome.rank().over("time"))
        .group_by("time", maintain_order=True)
        .agg(
            rank_ic=pl.corr("forecast", "place").fill_nan(None),
            spread=pl.when(pl.len() >= _DECILES).then(spread),
        )
    )


def panel(rows: pl.DataFrame, classes: Classes | None, overlap: int) -> Panel | None:
    """None unless several entities were forecast at one time."""
    if rows["entity"].null_count() or (frame := ranked(rows, classes)) is None:
        return None
    times = by_time(frame)
    (ic, ic_t), (spread, spread_t) = (_mean(times[name], overlap) for name in ("rank_ic", "spread"))
    deciles = (
        frame.filter(pl.col("size") >= _DECILES)
        .group_by("time", "decile", maintain_order=True)
        .agg(pl.col("outcome").mean())
    )
    # Summed in order of time: polars would add up its threads' parts as they finish.
    counts, sums = (np.bincount(deciles["decile"], by) for by in (None, deciles["outcome"]))
    return Panel(
        times=times.height,
        rank_ic=ic,
        rank_ic_t=ic_t,
        decile_spread=spread,
        decile_spread_t=spread_t,
        deciles=(sums / counts).tolist() if np.count_nonzero(counts) == _DECILES else [],
    )


def _mean(values: pl.Series, overlap: int) -> tuple[float | None, float | None]:
    """With its t-statistic."""
    known = values.drop_nulls().to_numpy()
    if len(known) == 0:
        return None, None
    return finite(known.mean()), diebold_mariano(known, overlap).statistic

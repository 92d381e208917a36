"""Peers at a date as the frames that users get. `results` has the fields of `PeerEstimate`."""

from typing import Any

import polars as pl

from lookalike import frames
from lookalike.errors import InvalidInputError


def estimates(results: pl.DataFrame, output: frames.Output) -> frames.Frame:
    """A row per entity."""
    return frames.convert(results.drop("peers"), output)


def neighbors(results: pl.DataFrame, output: frames.Output) -> frames.Frame:
    """A row per peer. An entity that has none keeps one row, for its `reason`."""
    pairs = results.select("entity", "peers", "reason").explode("peers", empty_as_null=True)
    peer = pl.col("peers").struct.field
    columns = ("entity", peer("entity").alias("peer"), peer("distance"), "reason")
    return frames.convert(pairs.select(columns), output)


def covariance(
    results: pl.DataFrame, matrix: Any, named: bool, output: frames.Output
) -> frames.Frame:
    """A square frame with a column per entity; in pandas they are its index too.

    An optimiser cannot take a gap, so an entity with no estimate is left out, unless it was named.
    """
    known = pl.Series(matrix.diagonal()).is_not_nan()
    if not known.any() or (named and not known.all()):
        lacking = results.filter(~known).row(0, named=True)
        reason = lacking["reason"] or "It has fewer than `min_periods` returns; leave it out."
        raise InvalidInputError(f"{lacking['entity'][:60]!r} has no covariance. {reason}")
    names, kept = results["entity"].filter(known).to_list(), known.to_numpy()
    square = matrix if known.all() else matrix[kept][:, kept]
    # The matrix is symmetric, so its rows serve as columns without a copy.
    frame = pl.DataFrame(dict(zip(names, square, strict=True)))
    return (
        frame.to_pandas().set_axis(names) if output == "pandas" else frames.convert(frame, output)
    )


def returns(times: pl.Series, names: pl.Series, matrix: Any, output: frames.Output) -> frames.Frame:
    """`matrix` has a row per entity. In pandas the times are the index."""
    frame = pl.DataFrame(dict(zip(names, matrix, strict=True)), nan_to_null=True)
    if output == "pandas":
        return frame.to_pandas().set_index(times.to_pandas())
    return frames.convert(frame.insert_column(0, times), output)

"""Peers and estimates at one date, as a frame with a row per entity."""

import io
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from lookalike.arrays import Floats, Ints, Mask
from lookalike.errors import InvalidInputError, TooLargeError, listed
from lookalike.features.columns import codes_of
from lookalike.features.ranks import percentiles
from lookalike.frames import series
from lookalike.peers import covariance
from lookalike.peers.estimates import PeerSet
from lookalike.peers.panel import CrossSections
from lookalike.peers.periods import Lookback, latest
from lookalike.report import settings
from lookalike.runtime import memory
from lookalike.search import Backend
from lookalike.specs.models import MAX_LISTED
from lookalike.specs.peers import PeersRequest, PeersSummary
from lookalike.specs.times import day, from_micros
from lookalike.tables import Table

MAX_IN_A_MATRIX = 10_000


@dataclass(frozen=True, eq=False)
class PeerAnswer:
    """`frame` has the fields of `PeerEstimate`; `covariance`, if asked for, is in its order."""

    summary: PeersSummary
    frame: pl.DataFrame
    covariance: Floats | None  # NaN for entities with no estimate

    def json(self) -> bytes:
        """A whole `PeersReply`."""
        out = io.BytesIO()
        out.write(self.summary.model_dump_json().removesuffix("}").encode() + b',"results":')
        self.frame.write_json(out)
        if self.covariance is None:
            return out.getvalue() + b',"covariance":null}'
        size = len(self.covariance)
        lines = series.lists("", np.full(size, size), pl.Series(self.covariance.reshape(-1)))
        field = io.BytesIO()
        series.lists("covariance", np.array([size]), lines).to_frame().write_json(field)
        return b"".join([out.getbuffer(), b",", field.getbuffer()[len("[{") : -len("]")]])


def at(
    table: Table, request: PeersRequest, backend: Backend, joined: Mapping[str, Table] | None = None
) -> PeerAnswer:
    """The peers of every entity, or of the named ones, in the period that `as_of` picks."""
    return answer(CrossSections.of(table, request, joined), request, backend)


def answer(panel: CrossSections, request: PeersRequest, backend: Backend) -> PeerAnswer:
    """As `at`, on a panel that was read with the request's spec."""
    period, k = latest(panel.times, panel.clock.limit(request.as_of), "as_of"), request.k
    lookback = Lookback.of(request, panel.times[: period + 1])
    names = series.pick(panel.names, panel.entities[panel.span(period)]).alias("entity")
    asked = _places(request.entities, names, panel.times[period])
    check_size(len(asked), min(k, len(names)))
    memory.reserve("the peers", 150 * len(asked) * min(k, len(names)))
    if request.covariance and len(asked) > MAX_IN_A_MATRIX:
        raise TooLargeError(
            f"A covariance matrix holds at most {MAX_IN_A_MATRIX:,} entities, not "
            f"{len(asked):,}; name those that you need in `entities`."
        )
    peer_set = PeerSet.of(panel, period, lookback, k, backend, asked)
    summary = PeersSummary(
        time=from_micros(panel.times[period]),
        device=peer_set.found.device,
        k=k,
        returns_unit=panel.unit,
        coverage=peer_set.coverage(k),
        **vars(lookback),
    )
    summary.settings = settings.of_peers(request, summary)
    matrix = _matrix(peer_set, request) if request.covariance else None
    frame = _frame(peer_set, names, request, lookback)
    if request.characteristics:
        values = np.ascontiguousarray(panel.features(period).T)
        shown = {"features": values[asked], "percentiles": percentiles(values, values[asked])}
        frame = frame.with_columns(
            pl.Series(*one, nan_to_null=True).arr.to_list() for one in shown.items()
        )
    return PeerAnswer(summary, frame, matrix)


def check_size(entities: int, k: int) -> None:
    if entities * k > MAX_LISTED:
        raise TooLargeError(
            f"{entities:,} entities at k={k:,} are more than {MAX_LISTED:,} peers at one date; "
            "lower k."
        )


def _places(wanted: list[str] | None, names: pl.Series, time: int) -> Ints:
    if wanted is None:
        return np.arange(len(names))
    given = pl.Series(wanted, dtype=pl.String)
    if len(twice := given.filter(~given.is_first_distinct())):
        raise InvalidInputError(f"`entities` repeats {listed(twice.to_list())}; list each once.")
    places = codes_of(given, names).astype(np.int64)
    if len(absent := given.filter(places < 0)):
        raise InvalidInputError(
            f"There is no row for {listed(absent.to_list())} at {day(time)}; check the spelling, "
            "or give an `as_of` at which each has one."
        )
    return places


def _frame(
    peer_set: PeerSet, names: pl.Series, request: PeersRequest, lookback: Lookback
) -> pl.DataFrame:
    own, asked, found, k = peer_set.own, peer_set.asked, peer_set.found, request.k
    estimated = peer_set.estimated(k)
    peers = {
        "entity": series.pick(names, found.rows[estimated].reshape(-1)),
        "distance": found.distances[estimated].reshape(-1),
    }
    return pl.DataFrame(
        [
            series.pick(names, asked),
            series.lists("peers", estimated * k, pl.DataFrame(peers).to_struct()),
            series.numbers("mean", peer_set.estimate(own.mean, k, request.own_weight)),
            series.numbers("volatility", peer_set.estimate(own.volatility, k, request.own_weight)),
            series.numbers("own_mean", own.mean[asked]),
            series.numbers("own_volatility", own.volatility[asked]),
            pl.Series("periods", own.counts[asked]),
            _reasons(peer_set, estimated, k, lookback),
        ]
    )


def _reasons(peer_set: PeerSet, estimated: Mask, k: int, lookback: Lookback) -> pl.Series:
    reasons: list[str | None] = [None] * len(estimated)
    for place in np.flatnonzero(~estimated):
        reasons[place] = (
            "Its `within` cell is empty, so it has no group to draw peers from."
            if peer_set.ungrouped[place]
            else f"k={k} needs {k} other entities with {lookback.min_periods} returns in the "
            f"window, but it has {peer_set.found.counts[place]} to choose from; lower k or "
            "`min_periods`."
        )
    return pl.Series("reason", reasons, pl.String)


def _matrix(peer_set: PeerSet, request: PeersRequest) -> Floats:
    estimator, k = request.estimator, request.k
    chosen = covariance.covered(estimator, peer_set, k)
    memory.reserve("the covariance matrix", 8 * len(chosen) ** 2 * (1 if chosen.all() else 2))
    if not chosen.any():
        return np.full((len(chosen), len(chosen)), np.nan)
    known = covariance.estimate(estimator, peer_set, chosen, k, request.own_weight).dense()
    if chosen.all():
        return known
    matrix = np.full((len(chosen), len(chosen)), np.nan)
    matrix[np.ix_(chosen, chosen)] = known
    return matrix

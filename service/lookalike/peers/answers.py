"""Peers and estimates at one date, as a frame with a row per entity."""

import io
from dataclasses import dataclass

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.forecast import series
from lookalike.forecast.answers import MOST_LISTED
from lookalike.forecast.arrays import Floats, Ints, Mask, codes_of
from lookalike.peers import covariance
from lookalike.peers.estimates import Section
from lookalike.peers.panel import Panel
from lookalike.peers.periods import Lookback, day, latest
from lookalike.search import Backend
from lookalike.specs.peers import PeersRequest, PeersSummary
from lookalike.specs.times import from_micros
from lookalike.tables import Table
from lookalike.tables.table import listed

MOST_IN_A_MATRIX = 10_000


@dataclass(frozen=True, eq=False)
class Answer:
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


def at(table: Table, request: PeersRequest, backend: Backend) -> Answer:
    """The peers of every entity, or of the named ones, in the period that `as_of` picks."""
    return answer(Panel.of(table, request), request, backend)


def answer(panel: Panel, request: PeersRequest, backend: Backend) -> Answer:
    """As `at`, on a panel that was read with the request's spec."""
    period, k = latest(panel.times, request.as_of, "as_of"), request.k
    lookback = Lookback.of(request, panel.times[: period + 1])
    names = series.pick(panel.names, panel.entities[panel.span(period)]).alias("entity")
    asked = _places(request.entities, names, panel.times[period])
    check_size(len(asked), min(k, len(names)))
    if request.covariance and len(asked) > MOST_IN_A_MATRIX:
        raise TooLargeError(
            f"A covariance matrix holds at most {MOST_IN_A_MATRIX:,} entities, not "
            f"{len(asked):,}; name those that you need in `entities`."
        )
    section = Section.of(panel, period, lookback, k, backend, asked)
    summary = PeersSummary(
        time=from_micros(panel.times[period]),
        device=section.found.device,
        k=k,
        coverage=section.coverage(k),
        **vars(lookback),
    )
    matrix = _matrix(section, request) if request.covariance else None
    return Answer(summary, _frame(section, names, request, lookback), matrix)


def check_size(entities: int, k: int) -> None:
    if entities * k > MOST_LISTED:
        raise TooLargeError(
            f"{entities:,} entities at k={k:,} are more than {MOST_LISTED:,} peers at one date; "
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
    section: Section, names: pl.Series, request: PeersRequest, lookback: Lookback
) -> pl.DataFrame:
    own, asked, found, k = section.own, section.asked, section.found, request.k
    estimated = section.estimated(k)
    peers = {
        "entity": series.pick(names, found.rows[estimated].reshape(-1)),
        "distance": found.distances[estimated].reshape(-1),
    }
    return pl.DataFrame(
        [
            series.pick(names, asked),
            series.lists("peers", estimated * k, pl.DataFrame(peers).to_struct()),
            series.numbers("mean", section.estimate(own.mean, k, request.own_weight)),
            series.numbers("volatility", section.estimate(own.volatility, k, request.own_weight)),
            series.numbers("own_mean", own.mean[asked]),
            series.numbers("own_volatility", own.volatility[asked]),
            pl.Series("periods", own.counts[asked]),
            _reasons(section, estimated, k, lookback),
        ]
    )


def _reasons(section: Section, estimated: Mask, k: int, lookback: Lookback) -> pl.Series:
    reasons: list[str | None] = [None] * len(estimated)
    for place in np.flatnonzero(~estimated):
        reasons[place] = (
            "Its `within` cell is empty, so it has no group to draw peers from."
            if section.ungrouped[place]
            else f"k={k} needs {k} other entities with {lookback.min_periods} returns in the "
            f"window, but it has {section.found.counts[place]} to choose from; lower k or "
            "`min_periods`."
        )
    return pl.Series("reason", reasons, pl.String)


def _matrix(section: Section, request: PeersRequest) -> Floats:
    estimator, k = request.estimator, request.k
    chosen = covariance.covered(estimator, section, k)
    if not chosen.any():
        return np.full((len(chosen), len(chosen)), np.nan)
    known = covariance.estimate(estimator, section, chosen, k, request.own_weight).dense()
    if chosen.all():
        return known
    matrix = np.full((len(chosen), len(chosen)), np.nan)
    matrix[np.ix_(chosen, chosen)] = known
    return matrix

"""Charts of the peer estimates at one date."""

import polars as pl

from lookalike.report import words
from lookalike.report.charts import BLUE, MUTED, Chart, Trace, axis, chart, label, line
from lookalike.specs.peers import PeersSummary


def against_own(estimates: pl.DataFrame, summary: PeersSummary) -> list[Chart]:
    """A point per entity, annualised. On the dotted line, peers change nothing."""
    year, charts = summary.periods_per_year, []
    for moment, scale in (("volatility", year**0.5), ("mean", year)):
        known = estimates.select("entity", pl.col(f"own_{moment}", moment) * scale).drop_nulls()
        names, own, peer = known
        ends = [own.min(), own.max()]
        dots: Trace = {"mode": "markers", "marker": {"color": BLUE}, "hoverinfo": "x+y+text"}
        traces = [
            line(None, ends, ends, MUTED, 1, "dot"),
            line(None, own, peer, **dots, hovertext=list(map(label, names))),
        ]
        title = f"{moment.capitalize()} per year, at {words.moment(summary.time)}"
        charts.append(
            chart(title, traces, axis("From own history", ".0%"), axis("From peers", ".0%"))
        )
    return charts

"""What each setting of a spec did, in a sentence. Some names mean less than they seem to."""

from collections.abc import Mapping

from pydantic import BaseModel

from lookalike.report import words
from lookalike.report.units import Cadence
from lookalike.specs.models import FitSummary, ModelSpec
from lookalike.specs.peers import PeerSpec, PeersSummary

_SHOWN_ELSEWHERE = {
    "dataset",
    "features",
    "target",
    "states",
    "returns",
    "as_of",
    "entities",
    "covariance",
    "estimator",
}


def of_model(spec: ModelSpec, summary: FitSummary, bars: Cadence) -> dict[str, str]:
    """By field, for the method and those that differ from their defaults."""
    ahead = words.joined([bars.count(one) for one in spec.horizons or [1]])
    known = "outcomes are" if summary.outcomes else "outcome is"
    of_join = Cadence("joined period")
    lags = (
        f"{name} from {(of_join if name in summary.joined_features else bars).count(lag)} earlier"
        for name, lag in spec.lags.items()
    )
    joined = ", ".join(join.dataset for join in spec.joins)
    sentences = {
        "k": f"Each forecast comes from the {summary.k} nearest rows.",
        "horizon": f"A row becomes a neighbour only once its {known} known, {ahead} later.",
        "window": f"Neighbours come only from the last {spec.window} of history: now "
        f"{summary.live_rows:,} of {summary.rows_used:,} rows. It is not a pattern's length, which "
        "is a feature such as path_60.",
        "joins": f"Rows take the values of {joined} as they were known.",
        "embargo": f"A row waits a further {spec.embargo} after its outcome is known.",
        "lags": f"Read {', '.join(lags)}.",
        "spacing": f"Neighbours are more than {bars.count(spec.spacing)} apart.",
        "episodes": f"Neighbours are at least {spec.episodes} before the query, and as far apart.",
        "quantiles": f"Forecasts give the quantiles at {', '.join(map(str, spec.quantiles))}.",
        "within": f"Neighbours have the query's {spec.within}.",
        "refit_every": f"The scaler was learned at {summary.cutoffs:,} cutoffs.",
    }
    if spec.missing == "drop":
        sentences["missing"] = f"{summary.rows_dropped:,} rows that lack a feature are left out."
    learned = (
        "its trust in the neighbours and its ranges" if spec.k else "k, its trust and its ranges"
    )
    methods = {
        "plain": f"Plain: the textbook rule, on {summary.k:,} neighbours.",
        "calibrated": f"Calibrated: it learns {learned} from its own finished forecasts.",
    }
    return _chosen(spec, sentences) | {"method": methods[summary.method]}


def of_peers(spec: PeerSpec, summary: PeersSummary) -> dict[str, str]:
    """With the three whose defaults depend on the data."""
    bars = Cadence.per(summary.periods_per_year)
    always = {
        "k": f"Each estimate averages the {summary.k:,} nearest entities.",
        "window": f"An entity's own estimate comes from its last {summary.window:,} returns "
        f"({bars.count(summary.window)}). It is a count, not a span as in a model.",
        "min_periods": f"With fewer than {summary.min_periods:,} returns an entity is nobody's "
        f"peer: {summary.coverage.short_history:,} now.",
    }
    ends = "ended at its time" if spec.returns_timing == "trailing" else "ends a period later"
    if summary.returns_unit == "percent":
        always["returns_unit"] = "The returns were read as percentages; estimates are fractions."
    return always | _chosen(spec, always | {"returns_timing": f"A row's return {ends}."})


def rows_left_out(summary: FitSummary) -> str:
    """Every stored row is accounted for."""
    worst = sorted(summary.missing.items(), key=lambda item: -item[1])[:3]
    lacking = ", ".join(f"{name}: {count:,}" for name, count in worst)
    causes = {
        f"lack a feature ({lacking})": summary.rows_dropped,
        "have no known outcome": summary.rows_unlabelled,
        "are older than the window": summary.rows_used - summary.live_rows,
    }
    said = [f"{count:,} {cause}" for cause, count in causes.items() if count]
    usable = f"{summary.live_rows:,} of {summary.rows:,} rows can be neighbours"
    return f"{usable}; {words.joined(said)}." if said else f"{usable}."


def _chosen(spec: BaseModel, sentences: Mapping[str, str]) -> dict[str, str]:
    """A field with no sentence of its own has its description."""
    fields = type(spec).model_fields
    return {
        name: sentences.get(name) or fields[name].description or ""
        for name, value in spec
        if value != fields[name].default and name not in _SHOWN_ELSEWHERE
    }

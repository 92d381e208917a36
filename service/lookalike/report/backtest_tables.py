"""A backtest's scores as tables of text, for the page and for a terminal."""

import json

import polars as pl

from lookalike.report import words
from lookalike.report.page import Cell, TextTable
from lookalike.report.units import Cadence
from lookalike.report.words import benchmark_name
from lookalike.specs.backtests import Accuracy, BacktestResult, Candidate, Classes
from lookalike.stats.comparison import Standing, standing

_GRID_FIELDS = ("k", "weights", "scaler", "metric", "features", "spacing", "shrinkage")
_ALWAYS_SHOWN = {"weights", "scaler", "metric", "refit_every"}
_STANDINGS: dict[Standing, Cell] = {
    "win": Cell("model won", "good"),
    "lead": Cell("may be luck"),
    "tie": Cell("no better", "bad"),
    "loss": Cell("model lost", "bad"),
}


def scope(result: BacktestResult, rows: pl.DataFrame) -> str:
    """What was scored, in a sentence."""
    entities = f" for {result.entities:,} entities" if result.entities > 1 else ""
    bars = Cadence.of(rows["time"], rows["entity"])
    horizons = [bars.count(one) for one in result.spec.horizons]
    ahead = f", {words.joined(horizons)} ahead," if horizons else ""
    nearest = (
        f"the {result.k}" if result.method == "plain" or result.spec.k else f"up to {result.k:,}"
    )
    return (
        f"{result.rows:,} forecasts{entities}{ahead} from {words.moment(result.start)} to "
        f"{words.moment(result.end)}, each from {nearest} nearest states whose outcomes "
        "were known at the time."
    )


def skill_name(result: BacktestResult) -> str:
    return "Out-of-sample R²" if result.classes is None else "Brier skill"


def benchmark_title(key: str, result: BacktestResult) -> str:
    """A benchmark's name, for a heading."""
    name = benchmark_name(key, result.task).removeprefix("the ")
    return name[0].upper() + name[1:]


def comparison(result: BacktestResult) -> TextTable:
    """The model and each benchmark: their errors, and how the model fared against each."""
    if result.outcomes:
        return _by_outcome(result.outcomes)
    if result.classes is not None:
        measures = {"Accuracy": "accuracy", "Brier": "brier", "Log loss": "log_loss"}
    else:
        measures = {"RMSE": "rmse", "MAE": "mae", "Hit rate": "hit_rate"}
        if result.benchmarks["mean"].hit_rate == 1:  # the outcome never changed its sign
            del measures["Hit rate"]
        if result.qlike is not None:
            measures["QLIKE"] = "qlike"

    def errors(one: Accuracy) -> list[str]:
        return [
            words.number(getattr(one, name), ".1%" if name in ("accuracy", "hit_rate") else "#.4g")
            for name in measures.values()
        ]

    rows: list[list[str | Cell]] = [["The model", *errors(result), "", "", ""]]
    if result.tuned:
        rows.append(["Tuned on the grid", *errors(result.tuned), "", "", ""])
    for key, one in result.benchmarks.items():
        p_value = words.p_value(result.p_value[key])
        fared: list[str | Cell] = [
            _score(result.r2_os[key]),
            p_value,
            _STANDINGS[standing(result.r2_os[key], result.p_value[key])],
        ]
        rows.append([benchmark_title(key, result), *errors(one), *fared])
    skill = "Model's R²" if result.classes is None else "Model's skill"
    return TextTable(["Forecaster", *measures, skill, "p-value", "Result"], rows)


def _by_outcome(results: list[BacktestResult]) -> TextTable:
    """Each against the main benchmark."""
    rows: list[list[str | Cell]] = [
        [
            one.target,
            str(one.spec.horizon or words.NONE),
            _score(one.r2_os["mean"]),
            words.p_value(one.p_value["mean"]),
            _STANDINGS[standing(one.r2_os["mean"], one.p_value["mean"])],
            words.percent(one.band_coverage if one.classes is None else one.accuracy),
        ]
        for one in results
    ]
    last = "Inside the quantiles" if results[0].classes is None else "Accuracy"
    return TextTable(["Target", "Horizon", skill_name(results[0]), "p-value", "Result", last], rows)


def candidates(result: BacktestResult) -> TextTable:
    """Best first, by the settings that differ among them."""
    tried, fields = result.candidates or [], ["k", *varied(result)]
    partial = any(one.answered < 1 for one in tried)
    rows: list[list[str | Cell]] = [
        [
            *(setting(one, name) for name in fields),
            _score(one.r2_os),
            words.percent(one.picked),
            *([words.percent(one.answered)] if partial else []),
        ]
        for one in tried
    ]
    score = "R²" if result.classes is None else "Brier skill"
    header = [*fields, f"In-sample {score}", "Picked by tuning", *(["Answered"] * partial)]
    return TextTable(header, rows, text_columns=len(fields))


def varied(result: BacktestResult) -> list[str]:
    """The settings, besides k, that the grid varies."""
    tried = result.candidates or []
    return [name for name in _GRID_FIELDS[1:] if len({setting(one, name) for one in tried}) > 1]


def setting(candidate: Candidate, name: str) -> str:
    value = getattr(candidate, name)
    return ", ".join(value) if name == "features" else "learned" if value is None else str(value)


def ranking(result: BacktestResult) -> TextTable:
    panel = result.panel
    assert panel is not None
    spread = words.number(panel.decile_spread, "+.3g")
    rows = [
        ["Rank IC", words.signed(panel.rank_ic), words.number(panel.rank_ic_t, ".2f")],
        ["Decile spread", spread, words.number(panel.decile_spread_t, ".2f")],
    ]
    return TextTable([f"Over {panel.times:,} times", "Mean", "t-statistic"], rows)


def ranges(result: BacktestResult) -> TextTable:
    """Each quantile's breach rate beside its level."""
    tests = result.coverage_p_value or {}
    rows = [
        [f"{100 * float(level):.4g}%", words.percent(share), words.p_value(tests.get(level))]
        for level, share in (result.coverage or {}).items()
    ]
    return TextTable(["Quantile", "Outcomes at or below it", "p-value"], rows)


def confusion(classes: Classes) -> TextTable:
    rows = [
        [name, *(f"{count:,}" for count in counts)]
        for name, counts in zip(classes.names, classes.confusion, strict=True)
    ]
    return TextTable(["Outcome", *(f"Forecast {name}" for name in classes.names)], rows)


def years(result: BacktestResult) -> TextTable:
    rows: list[list[str | Cell]] = [
        [str(one.year), f"{one.rows:,}", *map(_score, one.r2_os.values())]
        for one in reversed(result.by_year)
    ]
    return TextTable(
        ["Year", "Forecasts", *(benchmark_title(key, result) for key in result.r2_os)], rows
    )


def settings(result: BacktestResult) -> TextTable:
    spec = result.spec.model_dump(mode="json")
    chosen = result.spec.model_dump(exclude_defaults=True).keys() | _ALWAYS_SHOWN
    shown = {name: value for name, value in spec.items() if name in chosen}
    shown |= {
        "features": ", ".join(result.features),
        "target": ", ".join(dict.fromkeys(one.target for one in result.outcomes or [result])),
    }
    shown |= {
        "method": result.method,
        "k": result.k,
        "folds": result.folds,
        "device": result.device,
    }
    rows = [
        [name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        for name, value in shown.items()
    ]
    return TextTable(["Setting", "Value"], rows, text_columns=2)


def _score(r2: float | None) -> Cell:
    return Cell(words.signed(r2), words.tone(r2))

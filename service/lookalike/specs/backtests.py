"""A backtest's request and its result."""

import math
from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lookalike.specs.distance import MetricName, Scaler
from lookalike.specs.models import MAX_FEATURES, Bars, Method, ModelSpec, Neighbors, Task, Weights
from lookalike.specs.times import Moment, Start
from lookalike.specs.validation import ListOf

MAX_CANDIDATES = 500
MAX_SEARCHES = 32  # each holds its own copy of the model's rows

_Features = Annotated[ListOf[str], Field(min_length=1, max_length=MAX_FEATURES)]


class Grid(BaseModel):
    """Settings to try, in every combination. One that is not listed keeps the model's value."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    k: ListOf[Neighbors] | None = Field(default=None, min_length=1)
    weights: ListOf[Weights] | None = Field(default=None, min_length=1)
    scaler: ListOf[Scaler] | None = Field(default=None, min_length=1)
    metric: ListOf[MetricName] | None = Field(default=None, min_length=1)
    features: ListOf[_Features] | None = Field(default=None, min_length=1)
    spacing: ListOf[Bars] | None = Field(default=None, min_length=1)
    shrinkage: ListOf[Annotated[float, Field(ge=0, le=1)]] | None = Field(
        default=None, min_length=1
    )

    @property
    def candidates(self) -> int:
        return math.prod(len(values) for _, values in self if values)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        searched = (self.scaler, self.metric, self.features, self.spacing)
        searches = math.prod(len(some or [0]) for some in searched)
        candidates = self.candidates
        if candidates > MAX_CANDIDATES or searches > MAX_SEARCHES:
            raise ValueError(
                f"The grid has {candidates:,} candidates in {searches:,} combinations of scaler, "
                f"metric, features and spacing, but the limits are {MAX_CANDIDATES} and "
                f"{MAX_SEARCHES}; list fewer."
            )
        return self


class BacktestRequest(BaseModel):
    """The stored rows to forecast, each as of its own time, and other settings to try on them."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        json_schema_extra={"examples": [{}, {"start": "1990-01-01", "grid": {"k": [10, 50, 200]}}]},
    )

    start: Start | None = Field(
        default=None,
        description="The first time to forecast. By default, when a tenth of the labelled rows "
        "had become usable, and at least 5 k of them.",
    )
    end: Moment | None = Field(default=None, description="The last time to forecast.")
    grid: Grid | None = None
    benchmarks: ListOf[str] = Field(
        default=[],
        max_length=20,
        description="Columns of your own forecasts of the target, each as made at its row's time.",
    )

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("`start` is after `end`; swap them.")
        return self


class Verdict(BaseModel):
    """What the scores amount to, in plain words."""

    skill: bool = Field(description="Whether the main benchmark was beaten by more than luck.")
    headline: str
    findings: list[str]
    range: str | None = Field(default=None, description="How a backtest's quantiles held.")
    leak: bool = Field(default=False, description="Whether the features give the target away.")


class Accuracy(BaseModel):
    """The errors of one forecaster: the first four for regression, the others for classes."""

    rmse: float | None = None
    mae: float | None = None
    hit_rate: float | None = Field(default=None, description="How often the sign was right.")
    qlike: float | None = Field(default=None, description="Of a volatility forecast above 0.")
    accuracy: float | None = None
    brier: float | None = Field(default=None, description="Summed over the classes.")
    log_loss: float | None = None


class Scores(Accuracy):
    """A forecaster's errors, and how they compare with each benchmark's, by benchmark."""

    r2_os: dict[str, float | None] = Field(
        description="1 - squared error / the benchmark's; for classes, the Brier skill score."
    )
    p_value: dict[str, float | None] = Field(
        description="One-sided Diebold-Mariano; null if there are too few independent periods."
    )
    dm_statistic: dict[str, float | None]


class Year(BaseModel):
    year: int
    rows: int
    r2_os: dict[str, float | None]


class Reliability(BaseModel):
    """The forecasts in one band of probability, and how often they came true."""

    probability: float
    frequency: float
    rows: int


class Classes(BaseModel):
    names: list[str]
    confusion: list[list[int]] = Field(description="A row per outcome, a column per forecast.")
    reliability_of: str | None = Field(
        description="The class whose probability is checked; null for the predicted class."
    )
    reliability: list[Reliability]


class Panel(BaseModel):
    """How well the forecasts ordered the entities at each time."""

    times: int
    rank_ic: float | None = Field(description="The mean Spearman correlation.")
    rank_ic_t: float | None
    decile_spread: float | None = Field(description="Top tenth's mean outcome less the bottom's.")
    decile_spread_t: float | None
    deciles: list[float] = Field(description="The mean outcome by tenth of forecast, lowest first.")


class Candidate(BaseModel):
    """One combination of the grid, scored on the rows that would choose it."""

    k: int | None = Field(description="Null if it is learned.")
    weights: Weights
    scaler: Scaler
    metric: MetricName
    features: list[str]
    spacing: int = 0
    shrinkage: float = 0
    r2_os: float | None = Field(description="Against the main benchmark; in-sample.")
    answered: float = Field(description="The share of rows forecast; others take the benchmark.")
    picked: float = Field(description="The share of rows for which `tuned` had chosen it.")


class BacktestScores(Scores):
    """All that a verdict is drawn from."""

    task: Task
    method: Method
    k: int = Field(description="If it is learned, the most neighbours that a forecast takes.")
    target: str
    features: list[str]
    spec: ModelSpec
    start: datetime = Field(description="The time of the first scored row.")
    end: datetime
    rows: int = Field(description="Scored rows: those with a forecast and an outcome.")
    rows_unanswered: int = Field(description="Labelled rows in the period with no forecast.")
    rows_unlabelled: int = Field(description="Rows in the period with no outcome yet.")
    times: int
    entities: int
    folds: int
    overlap: int = Field(description="How many of the scored times a label typically spans.")
    lags: int = Field(description="The Bartlett lags of every test.")
    effective_k: float = Field(description="The mean over the rows.")
    device: str
    benchmarks: dict[str, Accuracy] = Field(description="The main benchmark comes first.")
    coverage: dict[str, float] | None = Field(
        default=None, description="By level, the share of outcomes at or below that quantile."
    )
    band_coverage: float | None = Field(
        default=None, description="The share of outcomes from the lowest quantile to the highest."
    )
    coverage_p_value: dict[str, float | None] | None = Field(
        default=None,
        description="By level, and for the `band`: a two-sided test of whether it held as stated.",
    )
    pinball: float | None = Field(default=None, description="The mean loss over the levels.")
    trust: float | None = Field(default=None, description="The mean over the rows, if calibrated.")
    classes: Classes | None = None
    by_year: list[Year]
    notes: list[str] = Field(default=[], description="What the fit left out, changed or assumed.")
    panel: Panel | None = None
    candidates: list[Candidate] | None = Field(default=None, description="In-sample; best first.")
    tuned: Scores | None = Field(
        default=None, description="Of choosing at each cutoff from the labels known by then."
    )
    best_spec: ModelSpec | None = Field(
        default=None, description="The best candidate's spec, ready for `refit`."
    )


class _Judged(Scores):
    verdict: Verdict


class BacktestResult(BacktestScores, _Judged):
    """The scores of the model's own spec. Only `tuned` and `candidates` come from the grid."""

    outcomes: list["BacktestResult"] | None = Field(
        default=None, description="Of each target and horizon, if there are several."
    )

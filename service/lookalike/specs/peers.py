"""Requests for fundamental peers and for studies of them, and their replies."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lookalike.specs.backtests import Verdict
from lookalike.specs.distance import (
    DistanceSpec,
    MetricName,
    Scaler,
    Strict,
)
from lookalike.specs.joins import Joins
from lookalike.specs.models import MAX_FEATURES, Bars, Lags, MaxAge, Neighbors, ReturnsUnit
from lookalike.specs.times import AsOfTime, Moment, Start
from lookalike.specs.validation import ListOf

Moments = Literal["mean", "volatility", "covariance"]
Benchmark = Literal["own", "grand_mean", "zero"]
Estimator = Literal["peer", "blend", "sample", "ledoit_wolf"]
Strategy = Literal["minimum_variance", "mean_variance", "equal_weight"]
Scores = dict[Moments, dict[Benchmark, float | None]]

BENCHMARK_NAMES: dict[Benchmark, str] = {
    "own": "own history",
    "grand_mean": "the grand mean",
    "zero": "zero",
}
ESTIMATOR_NAMES: dict[Estimator, str] = {
    "peer": "peers",
    "blend": "blend",
    "sample": "sample",
    "ledoit_wolf": "Ledoit-Wolf",
}
STRATEGY_NAMES: dict[Strategy, str] = {
    "minimum_variance": "minimum variance",
    "mean_variance": "mean-variance",
    "equal_weight": "equal weights",
}

Periods = Annotated[Bars, Field(ge=1)]
_EXAMPLE: dict[str, Any] = {
    "features": ["size", "value", "profitability"],
    "returns": "return",
    "returns_timing": "trailing",
}


class _Characteristics(Strict):
    features: ListOf[str] = Field(
        min_length=1, max_length=MAX_FEATURES, description="The characteristics to compare."
    )
    joins: Joins = Field(default=[])
    lags: Lags = Field(default={})
    max_age: MaxAge = None
    within: str | None = Field(
        None, description="Draw peers only from entities with the same value of this column."
    )


class PeerSpec(DistanceSpec, _Characteristics):
    """What makes two entities alike, and which returns their estimates come from."""

    scaler: Scaler = Field("rank", description="Fitted on each cross-section alone.")
    metric: MetricName = Field("euclidean", description="The distance between scaled features.")

    returns: str = Field(description="The column of each period's return.")
    returns_unit: ReturnsUnit | None = Field(
        None, description="By default it is judged from the first values. Estimates are fractions."
    )
    returns_timing: Literal["trailing", "forward"] = Field(
        description="`trailing`: a row's return ended at its time. `forward`: it ends at the "
        "next period."
    )
    window: Annotated[Bars, Field(ge=2)] | None = Field(
        None, description="How many periods' returns make an own estimate; five years' by default."
    )
    min_periods: Periods | None = Field(
        None,
        description="The fewest returns for an own estimate; half of `window` by default. Never "
        "fewer than 2 are used, which a deviation needs.",
    )
    own_weight: float = Field(
        0, ge=0, le=1, description="The share of an estimate taken from the entity's own history."
    )

    @model_validator(mode="before")
    @classmethod
    def _require_timing(cls, given: Any) -> Any:
        if isinstance(given, dict) and "returns" in given and not given.get("returns_timing"):
            raise ValueError(
                "Give `returns_timing`: 'trailing' if a row's return ended at the row's time, "
                "'forward' if it ends at the next period."
            )
        return given


class PeerModelSpec(PeerSpec):
    """A spec with its one k."""

    k: Neighbors = Field(10, description="How many peers make an estimate.")


class PeersRequest(PeerModelSpec):
    """Peers and estimates in one cross-section."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    as_of: AsOfTime | None = Field(
        None, description="Use the latest period at or before this time; by default the last."
    )
    entities: ListOf[str] | None = Field(
        None, min_length=1, description="Answer for these only. Their peers may be any entities."
    )
    characteristics: bool = Field(False, description="Add each result's features and percentiles.")
    covariance: bool = Field(False, description="Add the covariance matrix of the results.")
    estimator: Estimator = Field(
        "peer",
        description="Which covariance. `blend` is half the sample's and half the peer "
        "correlations with own volatilities.",
    )


class PeerStudyRequest(PeerSpec):
    """A walk through time that scores peer estimates against the returns that followed."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE | {"k": [10, 5, 20]}]})

    k: Neighbors | Annotated[ListOf[Neighbors], Field(min_length=1, max_length=20)] = Field(
        10, description="How many peers. Of a list, the first is reported in full."
    )
    start: Start | None = Field(
        None, description="The earliest date of an estimate; by default after one full `window`."
    )
    end: Moment | None = Field(None, description="The latest date of an estimate.")
    step: Periods | None = Field(None, description="Periods between dates; a year's by default.")
    horizon: Periods | None = Field(
        None, description="How many later periods an estimate is scored on; a year's by default."
    )
    covariance: bool = Field(True, description="Score covariances too.")
    portfolios: bool = Field(True, description="Test portfolios built from the estimates.")

    @property
    def ks(self) -> list[int]:
        """The distinct values of k, the reported one first."""
        return list(dict.fromkeys(self.k)) if isinstance(self.k, list) else [self.k]


class Peer(BaseModel):
    """An entity near the one asked about."""

    entity: str
    distance: float


class PeerEstimate(BaseModel):
    """One entity's peers and estimates. Means and volatilities are per period."""

    entity: str
    peers: list[Peer] = Field(description="Nearest first; empty if there is a `reason`.")
    mean: float | None
    volatility: float | None
    own_mean: float | None = Field(description="Null with fewer than `min_periods` returns.")
    own_volatility: float | None
    periods: int = Field(description="How many returns the entity has in the window.")
    reason: str | None = Field(description="Why there is no peer estimate.")
    features: list[float | None] | None = Field(None, description="As compared, before scaling.")
    percentiles: list[float | None] | None = Field(None, description="In the cross-section.")


class Coverage(BaseModel):
    """What became of a cross-section's entities. A study adds these up over its dates."""

    entities: int = Field(description="Entities that are live in the period.")
    estimated: int = Field(description="Those that got a peer estimate.")
    no_group: int = Field(description="Left out: the `within` cell is empty.")
    too_few_peers: int = Field(description="Left out: fewer than k others could be peers.")
    short_history: int = Field(description="Estimated, but with no own estimate, so never a peer.")
    no_features: int = Field(description="Estimated, but every feature took the middle value.")
    filled_cells: int = Field(description="Missing features that took the middle value.")


class PeersSummary(BaseModel):
    """The cross-section that was used, and the settings that defaults came to."""

    time: datetime = Field(description="The period that `as_of` picked.")
    device: str = Field(description="Where the search ran.")
    k: int
    window: int
    min_periods: int
    periods_per_year: int = Field(description="Judged from the periods up to `time`.")
    returns_unit: ReturnsUnit = Field("fraction", description="That the returns were read in.")
    coverage: Coverage
    settings: dict[str, str] = Field({}, description="What each setting did, in a sentence.")


class PeersReply(PeersSummary):
    """An estimate per entity: in code-point order, or in the order of `entities`."""

    results: list[PeerEstimate]
    covariance: list[list[float | None]] | None = Field(
        None, description="Per period, in the order of `results`; null for those with no estimate."
    )


class YearScores(BaseModel):
    """The estimates made in one calendar year."""

    year: int
    dates: int
    scored: int
    r2_os: Scores


class KScores(BaseModel):
    """What a study of this k alone would find."""

    k: int
    r2_os: Scores


class PortfolioScores(BaseModel):
    """A fully invested portfolio, rebuilt at each date. Figures are annualised, before costs."""

    strategy: Strategy
    estimator: Estimator | None = Field(description="Null for equal weights.")
    mean: float
    volatility: float | None
    sharpe: float | None = Field(description="Mean over volatility, with no risk-free rate.")
    turnover: float | None = Field(description="The sum of weight changes, per rebuild.")
    leverage: float = Field(description="The average sum of absolute weights.")
    returns: list[float] = Field(description="Per period, at `portfolio_times`.")


class StudyCoverage(Coverage):
    """Counts of (date, entity) pairs."""

    scored: int = Field(description="Had a peer estimate, an own estimate and a later return.")
    no_outcome: int = Field(description="Left out: no return within the horizon.")
    partial_outcome: int = Field(description="Scored on fewer returns than the horizon.")


class PeerStudyResult(BaseModel):
    """How peer estimates fared against own history, the grand mean and zero."""

    verdict: Verdict
    r2_os: Scores = Field(description="1 - peers' squared error / the benchmark's, pooled.")
    relative_mse: Scores = Field(description="Peers' squared error over the benchmark's.")
    p_value: Scores = Field(
        description="One-sided Diebold-Mariano test, on loss differences averaged per date."
    )
    dates_won: Scores = Field(description="The share of dates on which peers had the lower error.")
    observations: dict[Moments, int] = Field(description="Entities, or pairs, over all dates.")
    by_year: list[YearScores]
    by_k: list[KScores]
    portfolios: list[PortfolioScores]
    portfolio_times: list[datetime] = Field(description="When each portfolio return ended.")
    coverage: StudyCoverage
    rows: int
    dates: int
    start: datetime = Field(description="The first date of an estimate.")
    end: datetime = Field(description="The last date of an estimate.")
    k: int
    window: int
    min_periods: int
    step: int
    horizon: int
    periods_per_year: int
    device: str
    request: PeerStudyRequest

    @property
    def moments(self) -> list[Moments]:
        """Those that were scored."""
        return [moment for moment, count in self.observations.items() if count]

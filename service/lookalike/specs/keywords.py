"""The specs' fields as the keywords of `Model`, `Peers` and the clients, for editors and `help`.

A type here says what a caller may pass. Defaults, bounds and meanings stay with the specs.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from lookalike.specs import backtests, datasets, distance, models, peers, requests, suggestions
from lookalike.specs.joins import Join

TimeLike = str | date | np.datetime64
AsOf = TimeLike | Iterable[TimeLike] | None  # one time, or one per query
SpanLike = str | timedelta
PathLike = str | os.PathLike[str]
Progress = Callable[[float], object]


class _DistanceKeywords(TypedDict, total=False):
    features: Sequence[str] | None
    joins: Sequence[Mapping[str, Any] | Join]
    lags: Mapping[str, int | SpanLike]
    max_age: SpanLike | None
    returns_unit: models.ReturnsUnit | None
    within: str | None
    scaler: distance.Scaler
    metric: distance.MetricName
    matrix: ArrayLike | None
    feature_weights: Mapping[str, float] | ArrayLike | None


class ModelKeywords(_DistanceKeywords, total=False):
    dataset: str | None
    target: str | Sequence[str] | None
    states: Mapping[str, Any] | models.States | None
    task: models.Task | None
    method: models.Method | None
    k: int | None
    label_time: str | None
    horizon: int | SpanLike | Sequence[int | SpanLike] | None
    target_timing: Literal["forward", "trailing"] | None
    accumulate: models.Accumulate | None
    holes: Literal["break", "bridge"]
    embargo: SpanLike | None
    window: SpanLike | None
    refit_every: SpanLike | Sequence[TimeLike]
    pool: Literal["usable", "fold"]
    missing: Literal["drop", "median"] | None
    weights: models.Weights
    aggregation: models.Aggregation
    quantiles: Sequence[float]
    spacing: int
    episodes: SpanLike | None
    max_distance: float | None
    shrinkage: float


class RefitKeywords(ModelKeywords, total=False):
    cutoff: TimeLike | None


class BacktestKeywords(TypedDict, total=False):
    start: TimeLike | None
    end: TimeLike | None
    benchmarks: Sequence[str]
    grid: Mapping[str, Sequence[Any]] | backtests.Grid | None


class _PeerSpecKeywords(_DistanceKeywords, total=False):
    returns: str
    returns_timing: Literal["trailing", "forward"]
    window: int | None
    min_periods: int | None
    own_weight: float


class PeerKeywords(_PeerSpecKeywords, total=False):
    k: int


class PeersRequestKeywords(PeerKeywords, total=False):
    as_of: TimeLike | None
    entities: Sequence[str] | None
    characteristics: bool
    covariance: bool
    estimator: peers.Estimator


class StudyKeywords(_PeerSpecKeywords, total=False):
    k: int | Sequence[int]
    start: TimeLike | None
    end: TimeLike | None
    step: int | None
    horizon: int | None
    covariance: bool
    portfolios: bool


class ReadKeywords(TypedDict, total=False):
    time: str | None
    entity: str | None
    period: str | None
    wide: str | None
    known_after: SpanLike | None
    timezone: str | None
    date_order: datasets.DateOrder | None
    time_format: str | None
    decimal: datasets.DecimalMark | None
    names: str | Sequence[str] | None
    header: bool | None
    encoding: str | None
    text: str | Sequence[str] | None
    missing: str | Sequence[str | float] | None
    table: int | None


class UploadKeywords(ReadKeywords, total=False):
    replace: bool
    find_keys: bool


class AppendKeywords(ReadKeywords, total=False):
    overwrite: bool
    add_columns: bool


class SelectionKeywords(TypedDict, total=False):
    at: TimeLike | Sequence[TimeLike] | None
    start: TimeLike | None
    end: TimeLike | None
    entity: str | Sequence[str] | None
    period: TimeLike | Sequence[TimeLike] | None
    row: int | Sequence[int] | None


class SuggestionKeywords(TypedDict, total=False):
    price: str | None
    returns: str | None
    details: bool
    volume: str | None
    as_of: TimeLike | None


SPECS: dict[type, type[BaseModel]] = {
    ModelKeywords: models.ModelSpec,
    RefitKeywords: models.RefitRequest,
    BacktestKeywords: backtests.BacktestRequest,
    PeerKeywords: peers.PeerModelSpec,
    PeersRequestKeywords: peers.PeersRequest,
    StudyKeywords: peers.PeerStudyRequest,
    ReadKeywords: datasets.ReadOptions,
    UploadKeywords: requests.UploadOptions,
    AppendKeywords: requests.AppendOptions,
    SelectionKeywords: datasets.RowSelection,
    SuggestionKeywords: suggestions.SuggestionRequest,
}

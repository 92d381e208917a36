"""A model's spec, changes to it, and what a fit made of it."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from lookalike.errors import InvalidInputError
from lookalike.specs.distance import DistanceFields, DistanceSpec, Strict
from lookalike.specs.joins import Joins
from lookalike.specs.times import Moment, Span
from lookalike.specs.validation import REQUEST, DictOf, ListOf

Task = Literal["regression", "classification"]
Method = Literal["plain", "calibrated"]
Weights = Literal["uniform", "distance"]
Aggregation = Literal["mean", "median"]
Label = str | bool | int | float

PLAIN_K = 20
_LEVELS = [0.1, 0.5, 0.9]
MAX_OUTCOMES = 64  # targets times horizons
MAX_FEATURES = 4096
MAX_BARS = 100_000_000
MAX_NEIGHBORS = 1_000_000
MAX_LISTED = 20_000_000  # neighbours in one reply
Neighbors = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS, strict=True)]
Bars = Annotated[int, Field(ge=0, le=MAX_BARS, strict=True)]
Horizon = Annotated[Bars, Field(ge=1)] | Span
T = TypeVar("T")
Several = Annotated[ListOf[T], Field(min_length=1, max_length=MAX_OUTCOMES)]
Lags = Annotated[
    DictOf[Bars | Span],
    Field(description="Read a feature from that many rows, or that span, earlier."),
]
ReturnsUnit = Literal["fraction", "percent"]
Accumulate = Literal["compound", "sum", "last"]
MaxAge = Annotated[
    Span | None,
    Field(
        description="How long an entity stays live after its latest row; by default until its "
        "next row is overdue."
    ),
]


def _lone(given: object) -> object:
    """A list of one is that one."""
    return given[0] if isinstance(given, list | tuple) and len(given) == 1 else given


def resolves(levels: list[float], k: int) -> bool:
    """Whether k neighbours have a value of their own for each level that the user chose."""
    return levels == _LEVELS or all(min(q, 1 - q) * k > 1 - 1e-9 or q == 0.5 for q in levels)


def check_levels(levels: list[float], k: int) -> None:
    if not resolves(levels, k):
        level = min(levels, key=lambda q: min(q, 1 - q))
        raise InvalidInputError(
            f"k={k} neighbours cannot resolve the quantile {level:g}, which needs k of at least "
            f"{math.ceil(1 / min(level, 1 - level) - 1e-9):,}; raise `k`, change `quantiles`, or "
            "set `method` to 'calibrated'."
        )


class States(Strict):
    """The columns from which market states and forward targets are derived."""

    price: str | None = Field(None, description="A column of positive prices.")
    returns: str | None = Field(
        None, description="Instead of prices, a column of the return that ended at each row."
    )
    jumps: Literal["ignore", "keep"] | None = Field(
        None,
        description="Take out the one-bar moves that look like splits, or keep them as real. "
        "Unsaid, such a move is an error.",
    )
    volume: str | None = Field(None, description="A column of volumes; 0 counts as missing.")
    high: str | None = Field(
        None, description="With `low`, a better measure of a bar's volatility."
    )
    low: str | None = Field(None, description="Only its ratio to `high` is used.")

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.price is None) == (self.returns is None):
            raise ValueError("Give `states.price` or `states.returns`, and not both.")
        if (self.high is None) != (self.low is None):
            raise ValueError("`states.high` and `states.low` go together; give both or neither.")
        return self

    @property
    def column(self) -> str:
        """The prices, or else the returns."""
        return self.price or self.returns or ""


class _RowFields(Strict):
    """What is read from the dataset, and which rows a query may use."""

    dataset: str | None = Field(None, description="The dataset to fit on. Absent in process.")
    features: ListOf[str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_FEATURES,
        description="The columns that describe a state. Optional with `states`.",
    )
    target: Annotated[str | Several[str] | None, BeforeValidator(_lone)] = Field(
        None,
        description="The column to forecast, or several. With `states` it defaults to "
        "`forward_return`.",
    )
    states: States | None = Field(None, description="Derive features and targets from prices.")
    task: Task | None = Field(
        None, description="By default regression for a number, classification for anything else."
    )
    method: Method | None = Field(
        None,
        description="`calibrated` learns k, its trust in the neighbours and its ranges from its "
        "earlier forecasts. `plain` is the textbook rule. Unsaid, it is `calibrated` for a timed "
        "dataset, unless `k` is given.",
    )
    k: Neighbors | None = Field(
        None,
        description=f"How many neighbours make a forecast. Unsaid, it is learned, or {PLAIN_K} "
        "under `plain`.",
    )

    label_time: str | None = Field(None, description="The column of when each label was known.")
    horizon: Annotated[Horizon | Several[Horizon] | None, BeforeValidator(_lone)] = Field(
        None,
        description="How long a label takes to be known: a number of the entity's rows, or a "
        "calendar span such as `30d`. Several share one set of neighbours.",
    )
    target_timing: Literal["forward", "trailing"] | None = Field(
        None,
        description="`forward`: the cell holds the later outcome. `trailing`: the cell describes "
        "its own row's period, so the label is read `horizon` later.",
    )
    accumulate: Accumulate | None = Field(
        None,
        description="How the cells of a trailing target within `horizon` make one label. "
        "Required if there are several.",
    )
    returns_unit: ReturnsUnit | None = Field(
        None,
        description="Of `states.returns`, or of a target to compound. By default it is judged "
        "from the first values.",
    )
    holes: Literal["break", "bridge"] = Field(
        "break",
        description="Whether labels and lookbacks stop at a hole or a change of bar length, or "
        "count every row as a bar.",
    )
    max_age: MaxAge = None
    joins: Joins = Field(default=[])
    lags: Lags = Field(default={})
    embargo: Span | None = Field(None, description="A wait after a label is known.")
    window: Span | None = Field(
        None,
        description="A span of history, such as `10y`: only rows that became usable this recently "
        "are neighbours. It is not a pattern's length, nor a count as in peers.",
    )
    refit_every: Literal["auto"] | Span | Annotated[ListOf[Moment], Field(min_length=1)] = Field(
        "auto",
        description="When the scaler is relearned: at each calendar period's start, at the listed "
        "times, or (`auto`) whenever the rows have grown by a tenth.",
    )
    pool: Literal["usable", "fold"] = Field(
        "usable", description="Search every row usable as of the query, or only its fold's rows."
    )
    within: str | None = Field(
        None, description="Draw neighbours only from rows with the query's value of this column."
    )


class _ForecastFields(Strict):
    """How neighbours become a forecast."""

    missing: Literal["drop", "median"] | None = Field(
        None,
        description="Leave out rows with a missing feature, or fill with the fold's median. "
        "Unsaid, it is `drop`, but an error if that would lose most rows.",
    )

    weights: Weights = Field("uniform", description="Equal weights, or 1 / distance.")
    aggregation: Aggregation = Field("mean", description="How targets make a prediction.")
    quantiles: ListOf[Annotated[float, Field(ge=1e-9, le=1 - 1e-9)]] = Field(
        _LEVELS, min_length=1, max_length=99, description="The levels to report."
    )
    spacing: Bars = Field(
        0, description="Skip rows within this many bars of a nearer neighbour of the same entity."
    )
    episodes: Span | None = Field(
        None,
        description="Take each neighbour from its own episode: at least this long before the "
        "query and from every other, whatever their entities.",
    )
    max_distance: float | None = Field(None, ge=0, description="Leave out farther neighbours.")
    shrinkage: float = Field(
        0, ge=0, le=1, description="The share of a prediction taken from the historical mean."
    )


# Pydantic lists the last base's fields first.
class ModelSpec(_ForecastFields, DistanceSpec, _RowFields):
    """What to forecast, from which features, and when each label was known."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"dataset": "spx", "states": {"price": "Close"}, "horizon": 21},
                {
                    "dataset": "spx",
                    "features": ["vol", "ret"],
                    "target": "fwd",
                    "horizon": 21,
                    "target_timing": "forward",
                    "k": 50,
                },
            ]
        }
    )

    @model_validator(mode="after")
    def _check_together(self, info: ValidationInfo) -> Self:
        if info.context == REQUEST and (self.method == "plain" or (self.k and not self.method)):
            check_levels(self.quantiles, self.k or PLAIN_K)
        if self.states is None and (self.features is None or self.target is None):
            raise ValueError("Give `features` and `target`, or `states` to derive them.")
        if self.horizon is not None and self.label_time is not None:
            raise ValueError("Give `horizon` or `label_time`, not both.")
        if self.spacing and self.episodes:
            raise ValueError("Give `spacing` or `episodes`, not both.")
        for name in ("horizon", "window", "refit_every", "episodes"):
            if Span() in (self.horizons if name == "horizon" else [getattr(self, name)]):
                raise ValueError(f"`{name}` must be longer than zero.")
        period = self.refit_every
        if isinstance(period, Span) and period.months and period.microseconds:
            raise ValueError("`refit_every` must be whole months or a fixed length, not a mix.")
        targets, horizons = self.targets, self.horizons
        if len(set(targets)) < len(targets) or len(set(horizons)) < len(horizons):
            raise ValueError("A target or horizon is listed twice; list each once.")
        if len(horizons) > 1 and self.target_timing == "forward":
            raise ValueError(
                "A forward target holds one outcome, so it has one `horizon`; for several, give "
                "each period's value, with `target_timing` 'trailing'."
            )
        if (count := max(1, len(targets)) * len(horizons)) > MAX_OUTCOMES:
            raise ValueError(
                f"A model has at most {MAX_OUTCOMES} outcomes, not {count}; list fewer."
            )
        return self

    @property
    def targets(self) -> list[str]:
        """Those that are named."""
        return (
            self.target if isinstance(self.target, list) else [self.target] if self.target else []
        )

    @property
    def horizons(self) -> list[int | Span]:
        ahead = self.horizon
        return ahead if isinstance(ahead, list) else [] if ahead is None else [ahead]

    def by_outcome(self) -> list[Self]:
        """A spec for each target and, within it, each horizon."""
        targets: Sequence[str | None] = self.targets
        horizons: Sequence[int | Span | None] = self.horizons
        pairs = product(targets or [None], horizons or [None])
        return [self.model_copy(update={"target": one, "horizon": ahead}) for one, ahead in pairs]


class RefitRequest(_ForecastFields, DistanceFields, _RowFields):
    """Changes to a model's spec. A field that is not sent keeps its value."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{}, {"k": 100}, {"cutoff": "2019-12-31"}]}
    )

    cutoff: Moment | None = Field(None, description="Use only what was known by this time.")

    def apply(self, spec: ModelSpec) -> ModelSpec:
        """The spec with the fields that were sent replaced."""
        changes = {name: getattr(self, name) for name in self.model_fields_set - {"cutoff"}}
        kept = {name: getattr(spec, name) for name in spec.model_fields_set}
        for pair in ({"metric", "matrix"}, {"horizon", "label_time"}, {"spacing", "episodes"}):
            if any(changes.get(name) not in (None, "matrix") for name in pair):
                kept = {name: value for name, value in kept.items() if name not in pair}
        if changes.get("method") == "calibrated" and spec.method != "calibrated":
            kept.pop("k", None)
        # A stored spec's levels are not checked again, so that its refits go on working.
        asked = REQUEST if changes.keys() & {"quantiles", "method"} else None
        asked = REQUEST if "k" in changes and resolves(spec.quantiles, spec.k or PLAIN_K) else asked
        if (kept | changes).get("target_timing") != "trailing":
            kept.pop("accumulate", None)
        try:
            return ModelSpec.model_validate(kept | changes, context=asked)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InvalidInputError(cause) from None


class OutcomeName(BaseModel):
    """One of a model's several outcomes."""

    target: str
    horizon: Horizon | None


class FitSummary(BaseModel):
    """What a fit made of its dataset."""

    features: list[str] = Field(description="In the order of array queries.")
    target: str = Field(description="Of several, the first.")
    outcomes: list[OutcomeName] = Field([], description="If there are several.")
    task: Task
    method: Method
    k: int = Field(description="If it is learned, the most neighbours that a forecast takes.")
    rows: int = Field(description="Stored rows, up to the cutoff if there is one.")
    rows_used: int = Field(description="Labelled rows that can be neighbours.")
    rows_unlabelled: int = Field(description="Rows left out because they have no label yet.")
    rows_dropped: int = Field(description="Labelled rows left out for a missing feature.")
    missing: dict[str, int] = Field(description="Labelled rows that lack each feature, if any do.")
    live_rows: int = Field(description="The rows of the live fold.")
    cutoffs: int = Field(description="How many cutoffs the stored history has.")
    ignored_features: list[str] = Field(description="Features that are constant in the live fold.")
    joined_features: list[str] = Field([], description="Those that come from joined datasets.")
    notes: list[str] = Field([], description="What was left out, changed or assumed, in words.")
    settings: dict[str, str] = Field({}, description="What each setting did, in a sentence.")

"""The specs that a grid stands for, and the models that search for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from typing import Any, Self

from lookalike.arrays import Ints
from lookalike.errors import InvalidInputError
from lookalike.features.columns import by_feature
from lookalike.forecast import Fitted, fit
from lookalike.forecast.calibration import Setting
from lookalike.forecast.columns import column_name
from lookalike.runtime.cache import Cache
from lookalike.search.backend import worker_backend
from lookalike.specs.backtests import Grid
from lookalike.specs.models import ModelSpec, RefitRequest
from lookalike.tables import Table

_SCRATCH_BYTES = 2**26
_SCRATCH_COPIES = 4  # of the rows: room for a fold's transformed copy, its index and the next's


@dataclass(frozen=True, eq=False)
class Search:
    """A model whose one search at the largest k serves every k and weighting of the grid."""

    fitted: Fitted
    positions: Ints | None  # its position for each of the main model's; None for the main model


@dataclass(frozen=True, eq=False)
class GridModels:
    """What every chunk of a backtest reads. A candidate is a search and a setting."""

    main: Fitted
    searches: list[Search]
    settings: list[Setting]  # by k

    @classmethod
    def of(cls, fitted: Fitted, grid: Grid | None) -> Self:
        specs = [] if grid is None else search_specs(fitted, grid)
        # A walk meets each fold once, so in the model's cache its folds would only evict others.
        scratch = Cache(_SCRATCH_BYTES + _SCRATCH_COPIES * fitted.history.nbytes * (1 + len(specs)))
        main = replace(fitted, cache=scratch)
        if grid is None:
            return cls(main, [], [])
        ks: list[int | None] = [*sorted(set(grid.k))] if grid.k else [main.k]
        weights, shares = (
            grid.weights or [main.spec.weights],
            grid.shrinkage or [main.spec.shrinkage],
        )
        settings = [Setting(*one) for one in dict.fromkeys(product(ks, weights, shares))]
        return cls(main, [_search(main, spec, ks[-1]) for spec in specs], settings)

    @classmethod
    def rebuild(
        cls,
        table: Table,
        spec: ModelSpec,
        cutoff: datetime | None,
        joined: Mapping[str, Table],
        grid: Grid | None,
    ) -> Self:
        """The same, in another process."""
        return cls.of(fit(table, spec, worker_backend(), Cache(), cutoff, joined), grid)

    @property
    def largest_k(self) -> int:
        """That the grid names."""
        return max((one.k or 1 for one in self.settings), default=1)

    def candidates(self) -> list[tuple[ModelSpec, list[str]]]:
        """Each one's spec and features."""
        return [
            (_with(one.fitted.spec, self.main, **setting._asdict()), one.fitted.summary.features)
            for one, setting in product(self.searches, self.settings)
        ]


def search_specs(fitted: Fitted, grid: Grid) -> list[ModelSpec]:
    """A spec for each combination of features, scaler, metric and spacing."""
    spec = fitted.spec
    fitted.check_k(max(grid.k or [fitted.summary.k]))
    if fitted.history.classes is not None and any(grid.shrinkage or ()):
        raise InvalidInputError("`shrinkage` applies to regression, not to classes; remove it.")
    sets = [
        tuple(column_name(fitted.table, spec, name, fitted.joined) for name in names)
        for names in grid.features or [fitted.summary.features]
    ]
    scalers, metrics = grid.scaler or [spec.scaler], grid.metric or [spec.metric]
    combinations = product(sets, scalers, metrics, grid.spacing or [spec.spacing])
    return [
        _changed(fitted, list(features), scaler=scaler, metric=metric, spacing=spacing)
        for features, scaler, metric, spacing in dict.fromkeys(combinations)
    ]


def _changed(fitted: Fitted, features: list[str], **changes: Any) -> ModelSpec:
    """A feature that the model has keeps its lag and its weight."""
    spec, own = fitted.spec, fitted.summary.features
    if features != own:
        if changes["metric"] == "matrix":
            raise InvalidInputError(
                "`matrix` belongs to the model's own features; try other features under another "
                "metric."
            )
        lags = by_feature(spec.lags, own, "`lags`")
        weights = dict(zip(own, fitted.distance.weights.tolist(), strict=True))
        changes["features"] = features
        changes["lags"] = {name: lags[name] for name in features if name in lags}
        if spec.feature_weights is not None:
            changes["feature_weights"] = [weights.get(name, 1.0) for name in features]
    return RefitRequest(**changes).apply(spec)


def _search(main: Fitted, spec: ModelSpec, k: int | None) -> Search:
    if spec.model_dump() == main.spec.model_dump():
        return Search(main, None)
    return Search(*main.with_spec(_with(spec, main, k=k)))


def _with(spec: ModelSpec, main: Fitted, **changes: Any) -> ModelSpec:
    """A candidate keeps the model's method, though it names a k."""
    method = "calibrated" if main.summary.method == "calibrated" else spec.method
    return spec.model_copy(update={"method": method, **changes})

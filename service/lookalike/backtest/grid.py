"""The specs that a grid stands for, and the models that search for them."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from typing import Any, Self

import numpy as np

from lookalike.arrays import Ints
from lookalike.errors import InvalidInputError
from lookalike.features.columns import by_feature
from lookalike.forecast import Fitted, fit
from lookalike.forecast.columns import column_name
from lookalike.runtime.cache import Cache
from lookalike.search.backend import worker_backend
from lookalike.specs.backtests import Grid
from lookalike.specs.models import ModelSpec, RefitRequest, Weights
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
    """What every chunk of a backtest reads. A candidate is a search and a `(k, weights)` pair."""

    main: Fitted
    searches: list[Search]
    pairs: list[tuple[int, Weights]]

    @classmethod
    def of(cls, fitted: Fitted, grid: Grid | None) -> Self:
        specs = [] if grid is None else search_specs(fitted, grid)
        # A walk meets each fold once, so in the model's cache its folds would only evict others.
        scratch = Cache(_SCRATCH_BYTES + _SCRATCH_COPIES * fitted.history.nbytes * (1 + len(specs)))
        main = replace(fitted, cache=scratch)
        if grid is None:
            return cls(main, [], [])
        ks, weights = sorted(set(grid.k or [main.spec.k])), grid.weights or [main.spec.weights]
        searches = [_search(main, spec, ks[-1]) for spec in specs]
        return cls(main, searches, list(product(ks, dict.fromkeys(weights))))

    @classmethod
    def rebuild(
        cls,
        table: Table,
        spec: ModelSpec,
        cutoff: datetime | None,
        grid: Grid | None,
    ) -> Self:
        """The same, in another process."""
        return cls.of(fit(table, spec, worker_backend(), Cache(), cutoff), grid)

    @property
    def largest_k(self) -> int:
        return max([self.main.spec.k, *(k for k, _ in self.pairs)])

    def candidates(self) -> list[tuple[ModelSpec, list[str]]]:
        """Each one's spec and features."""
        return [
            (one.fitted.spec.model_copy(update={"k": k, "weights": w}), one.fitted.summary.features)
            for one, (k, w) in product(self.searches, self.pairs)
        ]


def search_specs(fitted: Fitted, grid: Grid) -> list[ModelSpec]:
    """A spec for each combination of features, scaler and metric."""
    spec = fitted.spec
    fitted.check_k(max(grid.k or [spec.k]))
    sets = [
        tuple(column_name(fitted.table, spec, name) for name in names)
        for names in grid.features or [fitted.summary.features]
    ]
    scalers, metrics = grid.scaler or [spec.scaler], grid.metric or [spec.metric]
    return [
        _changed(fitted, list(features), scaler=scaler, metric=metric)
        for features, scaler, metric in dict.fromkeys(product(sets, scalers, metrics))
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


def _search(main: Fitted, spec: ModelSpec, k: int) -> Search:
    if spec.model_dump() == main.spec.model_dump():
        return Search(main, None)
    fitted = fit(
        main.table, spec.model_copy(update={"k": k}), main.backend, main.cache, main.cutoff
    )
    by_row = np.empty(main.table.frame.height, np.int64)
    by_row[fitted.history.rows] = np.arange(len(fitted.history.rows))
    return Search(fitted, by_row[main.history.rows])

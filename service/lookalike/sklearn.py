"""scikit-learn estimators over `Model`. They need the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lookalike import frames
from lookalike.arrays import Floats
from lookalike.errors import InvalidInputError
from lookalike.local.base import read_table
from lookalike.local.model import Model
from lookalike.specs.distance import MetricName, Scaler
from lookalike.specs.keywords import SpanLike
from lookalike.specs.models import Method, Task, Weights

__all__ = ["AnalogueClassifier", "AnalogueRegressor"]

_UNTIMED_K = 5  # as in KNeighborsRegressor
_TIME, _ENTITY, _TARGET = "(time)", "(entity)", "(y)"
_NOT_OF_THE_SPEC = ("time", "entity", "spec")


@dataclass(repr=False, eq=False, kw_only=True)
class _Analogues(BaseEstimator):  # type: ignore[misc]
    k: int | None = None
    method: Method | None = None
    horizon: int | SpanLike | None = None
    embargo: SpanLike | None = None
    window: SpanLike | None = None
    spacing: int | None = None
    scaler: Scaler | None = None
    metric: MetricName | None = None
    feature_weights: Mapping[str, float] | Sequence[float] | None = None
    weights: Weights | None = None
    missing: str | None = None
    time: str | None = None
    entity: str | None = None
    spec: Mapping[str, Any] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing is not None
        return tags

    def _split(self, X: Any) -> tuple[Any, dict[str, pl.Series]]:
        """The features, and the rows' times and entities if there are any."""
        named = {"time": self.time, "entity": self.entity}
        roles = _key_columns(X, {role: name for role, name in named.items() if name})
        if roles and self.horizon is None:
            raise InvalidInputError(
                "X has dates, so give `horizon`: how long after its row each y is known. To "
                "ignore the dates, pass X.to_numpy()."
            )
        if self.horizon is not None and "time" not in roles:
            raise InvalidInputError(
                "`horizon` needs each row's date, in X's index or in the column that `time` names. "
                "A Pipeline keeps the index after set_output(transform='pandas')."
            )
        if held := [name for name in named.values() if name in getattr(X, "columns", ())]:
            X = X.drop(columns=held) if frames.kind_of(X) == "pandas" else X.drop(held)
        return X, {f"({role})": column for role, column in roles.items()}

    def _checked(self, X: Any, *y: Any, **options: Any) -> Any:
        finite = "allow-nan" if self.missing else True
        return validate_data(self, X, *y, dtype=np.float64, ensure_all_finite=finite, **options)

    def _fit(self, values: Floats, y: Floats, keys: dict[str, pl.Series], task: Task) -> Self:
        rows = self._frame(values, keys).with_columns(pl.Series(_TARGET, y))
        timed = {"target_timing": "forward"} if keys else {"k": min(_UNTIMED_K, len(y))}
        given = {
            name: value
            for name, value in self.get_params().items()
            if value is not None and name not in _NOT_OF_THE_SPEC
        }
        spec: dict[str, Any] = {**timed, **(self.spec or {}), **given}
        model = Model(features=self._names(), target=_TARGET, task=task, **spec)
        time, entity = (name if name in keys else None for name in (_TIME, _ENTITY))
        self.model_ = model.fit(rows, time=time, entity=entity)
        return self

    def _forecasts(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        X, keys = self._split(X)
        queries = self._frame(self._checked(X, reset=False), {})
        return frames.to_polars(self.model_.predict(queries, as_of=keys.get(_TIME)))

    def _frame(self, values: Floats, keys: dict[str, pl.Series]) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self._names(), values.T, strict=True)) | keys)

    def _names(self) -> list[str]:
        numbered = (f"x{number}" for number in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))


def _key_columns(X: Any, named: dict[str, str]) -> dict[str, pl.Series]:
    """By role, as `Model.fit` would find them."""
    if frames.kind_of(X) not in ("pandas", "polars"):
        return {}
    options = frames.with_index_keys(X, named)
    if not options:
        return {}
    table = read_table(X, options)
    roles = {"time": table.time, "entity": table.entity}
    return {role: table.frame[name] for role, name in roles.items() if name}


class AnalogueRegressor(RegressorMixin, _Analogues):  # type: ignore[misc]
    """Forecasts a number from the nearest rows.

    The parameters are the spec's fields, and None keeps a field's default; `spec` holds any others.
    Without dates this is plain k-nearest neighbours, with k=5 by default.

    Dates are X's pandas index, or the column that `time` names; a second level, or `entity`, makes
    a panel. They need a `horizon`: how long after its row each y is known. Every row is then
    forecast from what was known at its date, and one with too little before it gets NaN.
    With no `k`, such a model is calibrated.
    The fitted `Model` is `model_`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, keys = self._split(X)
        values, y = self._checked(X, y, y_numeric=True, ensure_min_samples=self.k or 1)
        return self._fit(values, y.astype(np.float64), keys, "regression")

    def predict(self, X: Any) -> Floats:
        return self._forecasts(X)["prediction"].to_numpy(writable=True)


class AnalogueClassifier(ClassifierMixin, _Analogues):  # type: ignore[misc]
    """As `AnalogueRegressor`, for classes. A row with no forecast is predicted as None."""

    def fit(self, X: Any, y: Any) -> Self:
        X, keys = self._split(X)
        values, y = self._checked(X, y, ensure_min_samples=self.k or 1)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit(values, codes.astype(np.float64), keys, "classification")

    def predict_proba(self, X: Any) -> Floats:
        forecasts = self._forecasts(X)
        absent = forecasts["prediction"].cast(pl.Float64) * 0
        names = (f"probability_{code}" for code in range(len(self.classes_)))
        return np.column_stack([forecasts.get_column(name, default=absent) for name in names])

    def predict(self, X: Any) -> NDArray[Any]:
        shares = self.predict_proba(X)
        classes, unanswered = self.classes_[shares.argmax(axis=1)], np.isnan(shares[:, 0])
        return (
            np.where(unanswered, np.array(None), classes)
            if unanswered.any()
            else np.asarray(classes)
        )

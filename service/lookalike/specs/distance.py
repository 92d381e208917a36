"""How distances are measured, for a model and for peers alike."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lookalike.specs.validation import DictOf, ListOf

Scaler = Literal["standard", "robust", "minmax", "none", "quantile", "rank"]
MetricName = Literal["euclidean", "manhattan", "cosine", "mahalanobis", "matrix"]
_Weight = Annotated[float, Field(ge=0, le=1e50)]
FeatureWeights = Annotated[
    DictOf[_Weight] | ListOf[_Weight] | None,
    Field(description="Multipliers of the scaled features, by name (default 1) or in order."),
]
Matrix = Annotated[
    ListOf[ListOf[Annotated[float, Field(ge=-1e50, le=1e50)]]] | None,
    Field(description="A positive semi-definite M: the distance is sqrt(gap' M gap)."),
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DistanceFields(Strict):
    """Unchecked against each other, as a refit's changes are until they are applied."""

    scaler: Scaler = Field("standard", description="How features are put on one scale.")
    metric: MetricName = Field("euclidean", description="The distance between scaled states.")
    matrix: Matrix = None
    feature_weights: FeatureWeights = None


class DistanceSpec(DistanceFields):
    @model_validator(mode="before")
    @classmethod
    def _matrix_implies_its_metric(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("matrix") is not None:
            return {"metric": "matrix", **given}
        return given

    @model_validator(mode="after")
    def _check_matrix(self) -> Self:
        if (self.metric == "matrix") != (self.matrix is not None):
            raise ValueError("`matrix` and the metric 'matrix' go together; give both or neither.")
        return self

"""Several targets and horizons, which share one set of rows and so one search."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.forecast.columns import Columns, Labels
from lookalike.forecast.units import Scaled
from lookalike.specs.models import ModelSpec, OutcomeName


@dataclass(frozen=True, eq=False)
class Outcome:
    """One target at one horizon: the fields of `History` that differ between them."""

    name: OutcomeName
    spec: ModelSpec
    targets: Floats
    known_at: Ints
    classes: pl.Series | None
    scaled: Scaled | None

    @classmethod
    def of(cls, columns: Columns, labels: Labels, units: Floats | None, rows: Ints) -> "Outcome":
        name = OutcomeName(target=columns.target_name, horizon=columns.horizon)
        known_at = labels.known_at[rows]
        targets = np.where(known_at <= columns.cutoff, labels.values[rows], np.nan)
        scaled = columns.scaled(units, targets, rows)
        return cls(name, columns.spec, targets, known_at, labels.classes, scaled)

    @property
    def nbytes(self) -> int:
        return 2 * self.targets.nbytes + (self.scaled.nbytes if self.scaled else 0)


def joint(outcomes: list[Columns], labels: list[Labels]) -> Labels:
    """The first outcome's labels, where and when all of them are known."""
    first = labels[0]
    if len(labels) == 1:
        return first
    for columns, one in zip(outcomes, labels, strict=True):
        if _kind(one) != _kind(first):
            raise InvalidInputError(
                f"The targets {quoted(outcomes[0].target_name)} and {quoted(columns.target_name)} "
                "are of different kinds, such as a number and a class; fit a model for each kind."
            )
    absent = reduce(np.logical_or, (np.isnan(one.values) for one in labels))
    known_at = reduce(np.maximum, (one.known_at for one in labels))
    return Labels(np.where(absent, np.nan, first.values), known_at, first.classes)


def _kind(labels: Labels) -> pl.DataType | None:
    return None if labels.classes is None else labels.classes.dtype

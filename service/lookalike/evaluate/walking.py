"""One chunk of a backtest: the forecasts of the model, its benchmarks and the grid's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike import forecast
from lookalike.evaluate import least_squares, naive
from lookalike.evaluate.grid import Models
from lookalike.evaluate.marks import Marks, class_shares
from lookalike.forecast import Found, Weighted, series
from lookalike.forecast.arrays import Floats, Ints, Mask
from lookalike.forecast.novelty import novelty


@dataclass(frozen=True, eq=False)
class Record:
    """Stored rows that the model answered, by time."""

    positions: Ints
    cutoffs: Ints
    model: Marks
    benchmarks: dict[str, Marks]  # `mean` first
    details: dict[str, Floats]  # further columns of the backtest's rows
    device: str

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        return cls(
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.cutoffs for part in parts]),
            Marks.joined([part.model for part in parts]),
            {key: Marks.joined([p.benchmarks[key] for p in parts]) for key in first.benchmarks},
            {key: np.concatenate([part.details[key] for part in parts]) for key in first.details},
            next((part.device for part in parts if part.device != "cpu"), "cpu"),
        )

    def only(self, kept: Mask) -> "Record":
        return Record(
            self.positions[kept],
            self.cutoffs[kept],
            self.model[kept],
            {name: marks[kept] for name, marks in self.benchmarks.items()},
            {name: values[kept] for name, values in self.details.items()},
            self.device,
        )


def walk(models: Models, positions: Ints) -> tuple[Record, list[Marks]]:
    """The model's record on these rows, and each candidate's marks on the same rows."""
    main = models.main
    serves_grid = any(search.positions is None for search in models.searches)
    k = models.largest_k if serves_grid else main.spec.k
    found = forecast.find(main, forecast.stored(main, positions), k)
    record = _record(found, positions)
    answered = record.model.answered
    candidates = _candidates(models, found, positions)
    if answered.all():
        return record, candidates
    return record.only(answered), [marks[answered] for marks in candidates]


def _record(found: Found, positions: Ints) -> Record:
    fitted = found.folds.fitted
    near = Weighted.of(found, fitted.spec.k, fitted.spec.weights)
    forecasts = _numbers if fitted.history.classes is None else _classes
    targets, latest = fitted.history.targets[positions], naive.latest_labels(fitted, positions)
    model, benchmarks, details = forecasts(near, targets, latest)
    details["effective_k"] = forecast.effective_k(near)
    details["novelty"] = novelty(found, fitted.spec.k)
    return Record(positions, found.ranges.cutoffs, model, benchmarks, details, found.device)


def _numbers(
    near: Weighted, targets: Floats, latest: Floats
) -> tuple[Marks, dict[str, Marks], dict[str, Floats]]:
    fitted, averages = near.found.folds.fitted, forecast.average(near)
    mean = forecast.mean_targets(near.found)
    rivals = {
        "mean": mean,
        "zero": np.zeros(len(mean)),
        "persistence": np.where(np.isnan(latest), mean, latest),
    }
    if len(fitted.summary.features) <= least_squares.MOST_FEATURES:
        rivals["least_squares"] = least_squares.least_squares(near.found)
    names = [f"quantile_{level}" for level in fitted.spec.quantiles]
    return (
        Marks.of_numbers(averages.prediction, targets),
        {name: Marks.of_numbers(values, targets) for name, values in rivals.items()},
        {"std": averages.std, **dict(zip(names, averages.quantiles.T, strict=True))},
    )


def _classes(
    near: Weighted, targets: Floats, latest: Floats
) -> tuple[Marks, dict[str, Marks], dict[str, Floats]]:
    classes = near.found.folds.fitted.history.classes
    assert classes is not None
    winners, shares = class_shares(near)
    rates = naive.base_rates(near.found, len(classes))
    mean = Marks.of_shares(rates.argmax(axis=1), rates, targets)
    latest = np.where(np.isnan(latest), mean.prediction, latest)
    benchmarks = {
        "mean": mean,
        "majority": Marks.of_choices(mean.prediction, targets),
        "persistence": Marks.of_choices(latest, targets),
    }
    names = [f"probability_{name}" for name in series.as_keys(classes)]
    details = dict(zip(names, shares.T, strict=True))
    return Marks.of_shares(winners, shares, targets), benchmarks, details


def _candidates(models: Models, own: Found, positions: Ints) -> list[Marks]:
    targets, marks = models.main.history.targets[positions], []
    for search in models.searches:
        found = own
        if search.positions is not None:
            batch = forecast.stored(search.fitted, search.positions[positions])
            found = forecast.find(search.fitted, batch, max(k for k, _ in models.pairs))
        marks += [Marks.of_neighbors(Weighted.of(found, *pair), targets) for pair in models.pairs]
    return marks

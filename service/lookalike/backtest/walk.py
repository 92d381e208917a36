"""One chunk of a backtest: the forecasts of the model, its benchmarks and the grid's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike import forecast
from lookalike.arrays import Floats, Ints, Mask
from lookalike.backtest import naive
from lookalike.backtest.grid import GridModels
from lookalike.forecast import Neighborhoods, Weighted, least_squares
from lookalike.forecast.novelty import novelty
from lookalike.frames import series
from lookalike.stats.losses import Losses, class_shares


@dataclass(frozen=True, eq=False)
class Record:
    """Stored rows that the model answered, by time."""

    positions: Ints
    cutoffs: Ints
    model: Losses
    benchmarks: dict[str, Losses]  # `mean` first
    details: dict[str, Floats]  # further columns of the backtest's rows
    device: str

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        return cls(
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.cutoffs for part in parts]),
            Losses.joined([part.model for part in parts]),
            {key: Losses.joined([p.benchmarks[key] for p in parts]) for key in first.benchmarks},
            {key: np.concatenate([part.details[key] for part in parts]) for key in first.details},
            next((part.device for part in parts if part.device != "cpu"), "cpu"),
        )

    def only(self, kept: Mask) -> "Record":
        return Record(
            self.positions[kept],
            self.cutoffs[kept],
            self.model[kept],
            {name: losses[kept] for name, losses in self.benchmarks.items()},
            {name: values[kept] for name, values in self.details.items()},
            self.device,
        )


def walk(models: GridModels, positions: Ints) -> tuple[Record, list[Losses]]:
    """The model's record on these rows, and each candidate's losses on the same rows."""
    main = models.main
    serves_grid = any(search.positions is None for search in models.searches)
    k = models.largest_k if serves_grid else main.spec.k
    found = forecast.find(main, forecast.stored(main, positions), k)
    record = _record(found, positions)
    answered = record.model.answered
    candidates = _candidates(models, found, positions)
    if answered.all():
        return record, candidates
    return record.only(answered), [losses[answered] for losses in candidates]


def _record(found: Neighborhoods, positions: Ints) -> Record:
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
) -> tuple[Losses, dict[str, Losses], dict[str, Floats]]:
    fitted, averages = near.found.folds.fitted, forecast.average(near)
    mean = forecast.mean_targets(near.found)
    rivals = {
        "mean": mean,
        "zero": np.zeros(len(mean)),
        "persistence": np.where(np.isnan(latest), mean, latest),
    }
    if len(fitted.summary.features) <= least_squares.MAX_FEATURES:
        rivals["least_squares"] = least_squares.least_squares(near.found)
    names = [f"quantile_{level}" for level in fitted.spec.quantiles]
    return (
        Losses.of_numbers(averages.prediction, targets),
        {name: Losses.of_numbers(values, targets) for name, values in rivals.items()},
        {"std": averages.std, **dict(zip(names, averages.quantiles.T, strict=True))},
    )


def _classes(
    near: Weighted, targets: Floats, latest: Floats
) -> tuple[Losses, dict[str, Losses], dict[str, Floats]]:
    classes = near.found.folds.fitted.history.classes
    assert classes is not None
    winners, shares = class_shares(near)
    rates = naive.base_rates(near.found, len(classes))
    mean = Losses.of_shares(rates.argmax(axis=1), rates, targets)
    latest = np.where(np.isnan(latest), mean.prediction, latest)
    benchmarks = {
        "mean": mean,
        "majority": Losses.of_choices(mean.prediction, targets),
        "persistence": Losses.of_choices(latest, targets),
    }
    names = [f"probability_{name}" for name in series.as_keys(classes)]
    details = dict(zip(names, shares.T, strict=True))
    return Losses.of_shares(winners, shares, targets), benchmarks, details


def _candidates(models: GridModels, own: Neighborhoods, positions: Ints) -> list[Losses]:
    targets, losses = models.main.history.targets[positions], []
    for search in models.searches:
        found = own
        if search.positions is not None:
            batch = forecast.stored(search.fitted, search.positions[positions])
            found = forecast.find(search.fitted, batch, max(k for k, _ in models.pairs))
        losses += [Losses.of_neighbors(Weighted.of(found, *pair), targets) for pair in models.pairs]
    return losses

"""One chunk of a backtest: the forecasts of the model, its benchmarks and the grid's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike import forecast
from lookalike.arrays import Floats, Ints, Mask
from lookalike.backtest.grid import GridModels
from lookalike.forecast import Neighborhoods, baselines, least_squares
from lookalike.forecast.estimators import Votes
from lookalike.forecast.history import History
from lookalike.forecast.prediction import estimate, weighted
from lookalike.frames import series
from lookalike.stats.losses import Losses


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
    fitted, history = found.fitted, found.fitted.history
    made, targets = forecast.forecasts(found, fitted.spec.k), history.targets[positions]
    latest, details = baselines.latest_labels(fitted, positions), made.details
    if isinstance(made.prediction, Votes):
        assert history.classes is not None
        benchmarks = _class_benchmarks(found, len(history.classes), targets, latest)
        names = [f"probability_{name}" for name in series.as_keys(history.classes)]
        details = dict(zip(names, made.prediction.by_class(len(names)).T, strict=True)) | details
    else:
        benchmarks = _number_benchmarks(found, targets, latest)
    model = _losses(made.prediction, history, targets)
    return Record(positions, found.ranges.cutoffs, model, benchmarks, details, found.device)


def _losses(prediction: Floats | Votes, history: History, targets: Floats) -> Losses:
    if not isinstance(prediction, Votes):
        return Losses.of_numbers(prediction, targets)
    assert history.classes is not None
    return Losses.of_shares(prediction.winners, prediction.by_class(len(history.classes)), targets)


def _number_benchmarks(found: Neighborhoods, targets: Floats, latest: Floats) -> dict[str, Losses]:
    mean = baselines.mean_targets(found)
    benchmarks = {
        "mean": mean,
        "zero": np.zeros(len(mean)),
        "persistence": np.where(np.isnan(latest), mean, latest),
    }
    if len(found.fitted.summary.features) <= least_squares.MAX_FEATURES:
        benchmarks["least_squares"] = least_squares.least_squares(found)
    return {name: Losses.of_numbers(values, targets) for name, values in benchmarks.items()}


def _class_benchmarks(
    found: Neighborhoods, classes: int, targets: Floats, latest: Floats
) -> dict[str, Losses]:
    rates = baselines.base_rates(found, classes)
    mean = Losses.of_shares(rates.argmax(axis=1), rates, targets)
    latest = np.where(np.isnan(latest), mean.prediction, latest)
    return {
        "mean": mean,
        "majority": Losses.of_choices(mean.prediction, targets),
        "persistence": Losses.of_choices(latest, targets),
    }


def _candidates(models: GridModels, own: Neighborhoods, positions: Ints) -> list[Losses]:
    history, losses = models.main.history, []
    targets = history.targets[positions]
    for search in models.searches:
        found = own
        if search.positions is not None:
            batch = forecast.stored(search.fitted, search.positions[positions])
            found = forecast.find(search.fitted, batch, max(k for k, _ in models.pairs))
        predictions = (estimate(found, weighted(found, *pair)) for pair in models.pairs)
        losses += [_losses(prediction, history, targets) for prediction in predictions]
    return losses

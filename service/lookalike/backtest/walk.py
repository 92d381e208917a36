"""One chunk of a backtest: the forecasts of the model, its benchmarks and the grid's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike import forecast
from lookalike.arrays import Floats, Ints, Mask
from lookalike.backtest import benchmarks
from lookalike.backtest.grid import GridModels
from lookalike.forecast import Neighborhoods
from lookalike.forecast.estimators import Votes
from lookalike.forecast.history import History
from lookalike.forecast.prediction import estimate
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


def walk(models: GridModels, positions: Ints) -> tuple[list[Record], list[Losses]]:
    """The record of each outcome on these rows, and each candidate's losses on the same rows."""
    main = models.main
    serves_grid = any(search.positions is None for search in models.searches)
    wider = models.largest_k if serves_grid else 1
    found = forecast.find(main, forecast.stored(main, positions), main.k, wider)
    records = [_record(one, positions) for one in found.by_outcome()]
    answered = np.logical_and.reduce([one.model.answered for one in records])
    candidates = _candidates(models, found, positions)
    if answered.all():
        return records, candidates
    return [one.only(answered) for one in records], [losses[answered] for losses in candidates]


def _record(found: Neighborhoods, positions: Ints) -> Record:
    fitted, history = found.fitted, found.fitted.history
    made, targets = forecast.forecasts(found, fitted.k), history.targets[positions]
    details = made.details
    if isinstance(made.prediction, Votes):
        assert history.classes is not None
        others = benchmarks.of_classes(found, positions, len(history.classes))
        names = [f"probability_{name}" for name in series.as_keys(history.classes)]
        details = dict(zip(names, made.prediction.by_class(len(names)).T, strict=True)) | details
    else:
        numbers = benchmarks.of_numbers(found, positions)
        others = {name: Losses.of_numbers(values, targets) for name, values in numbers.items()}
    model = _losses(made.prediction, history, targets)
    return Record(positions, found.ranges.cutoffs, model, others, details, found.device)


def _losses(prediction: Floats | Votes, history: History, targets: Floats) -> Losses:
    if not isinstance(prediction, Votes):
        return Losses.of_numbers(prediction, targets)
    assert history.classes is not None
    return Losses.of_shares(prediction.winners, prediction.by_class(len(history.classes)), targets)


def _candidates(models: GridModels, own: Neighborhoods, positions: Ints) -> list[Losses]:
    history, losses = models.main.history, []
    targets = history.targets[positions]
    for search in models.searches:
        found = own
        if search.positions is not None:
            batch = forecast.stored(search.fitted, search.positions[positions])
            found = forecast.find(search.fitted, batch, models.settings[-1].k)
        predictions = (estimate(found, setting) for setting in models.settings)
        losses += [_losses(prediction, history, targets) for prediction in predictions]
    return losses

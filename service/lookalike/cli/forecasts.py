"""What `lookalike forecast` finds, and how it is shown."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lookalike.cli import compiling
from lookalike.cli.advice import as_flags
from lookalike.cli.inputs import Source
from lookalike.cli.plain_text import aligned, printable
from lookalike.errors import InvalidInputError
from lookalike.forecast import Fitted
from lookalike.forecast.episodes import nearest_episodes
from lookalike.frames.series import as_keys
from lookalike.local.model import Model
from lookalike.report.units import Cadence, outcome
from lookalike.specs.times import to_micros, to_moment
from lookalike.tables.table import split_list

Result = dict[str, Any]

_EPISODES_SHOWN = 10
_NOTES_SHOWN = 3
_OUTCOMES_SHOWN = 9
_CAUTIONS = {
    "plain": "This is what followed similar states, not a forecast range. A close analogue is not "
    "evidence of skill.",
    "calibrated": "Trust and ranges come from this model's own finished forecasts. `lookalike "
    "backtest` shows how they held.",
}


def run(
    source: Source, where: dict[str, Any], as_of: str | None, entities: str | None, as_json: bool
) -> None:
    with compiling.announced():
        model = _fit(source, where, as_of)
        answer = model.answer(as_of=as_of, entities=split_list(entities) or None)
    if not as_json and answer.frame["entity"].n_unique() > 1:  # a panel shows only the nearest
        answer = replace(answer, frame=answer.frame.with_columns(pl.col("neighbors").list.head(1)))
    results = json.loads(answer.json())
    if all(result["prediction"] is None for result in results):
        raise InvalidInputError(f"There is no forecast. {results[0]['reason']}")
    if as_json:
        print(json.dumps(_document(source, model, answer.device, results), indent=2))
    else:
        lines = _Outlook(source, model.fitted, results).lines()
        print(*source.describe(model), "", *lines, "", _CAUTIONS[model.summary.method], sep="\n")


def _fit(source: Source, where: dict[str, Any], as_of: str | None) -> Model:
    """If too little was known by then, a fit on every row can tell when forecasts begin."""
    if as_of:
        with suppress(InvalidInputError):
            return source.fit(where, as_of)
    return source.fit(where)


def _document(source: Source, model: Model, device: str, results: list[Result]) -> dict[str, Any]:
    """`results` are those of the predict route, each with its `neighbors`."""
    return {
        "columns": source.columns,
        "notes": [*source.table.notes, *model.summary.notes],
        "rows": source.table.frame.height,
        "features": model.summary.features,
        "target": model.summary.target,
        "horizon": model.spec.model_dump(mode="json")["horizon"],
        "k": model.summary.k,
        "device": device,
        "summary": model.summary.model_dump(mode="json"),
        "results": results,
    }


@dataclass(frozen=True)
class _Outlook:
    """The forecasts as text: a line for each, unless there is only one."""

    source: Source
    fitted: Fitted
    results: Sequence[Result]

    def lines(self) -> list[str]:
        times = {result["time"] for result in self.answered}
        start = _when(times.pop()) if len(times) == 1 else "each entity's latest bar"
        first = self.results[0]
        title = f"{self._ahead(first).capitalize()} after {start}: {self._name(first)}"
        said = (one.get(key) for one in self.answered for key in ("note", "caution"))
        notes = Counter(filter(None, said)).most_common(_NOTES_SHOWN)
        alone = len({result["entity"] for result in self.results}) == 1
        return [
            *(printable(as_flags(note)) for note, _ in notes),
            printable(f"After {start}" if self.fitted.summary.outcomes else title),
            *(self._one(first) if len(self.results) == 1 else self._many(alone)),
            *(self._episodes() if alone else []),
        ]

    @cached_property
    def answered(self) -> list[Result]:
        return [result for result in self.results if result["prediction"] is not None]

    @cached_property
    def time(self) -> datetime:
        return max(to_moment(result["time"]) for result in self.answered)

    @cached_property
    def bars(self) -> Cadence:
        return self.source.bars(self.time)

    def _one(self, result: Result) -> list[str]:
        facts = {"Entity": result["entity"]} if result["entity"] else {}
        facts |= self._facts(result, self.bars) | self._evidence(result)
        width = max(map(len, facts)) + 2
        return [printable(f"  {name:<{width}}{value}") for name, value in facts.items()]

    def _many(self, alone: bool) -> list[str]:
        annualised = any(
            self._target(one) == "forward_volatility" or one.get("volatility")
            for one in self.answered
        )
        bars = self.source.bars_by_entity(self.time) if annualised and not alone else {}
        rows = []
        for one in self.answered:
            row = {} if alone else {"Entity": one["entity"], "Bar": _when(one["time"])}
            if one.get("target"):
                row |= {"Target": self._name(one), "Over the": self._ahead(one)}
            row |= self._facts(one, bars.get(one["entity"], self.bars), brief=True)
            rows.append(row if alone else row | {"Nearest": "".join(map(_place, one["neighbors"]))})
        header = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[printable(row.get(name, "")) for name in header] for row in rows]
        unanswered = dict.fromkeys(
            printable(f"  {result['entity']}: {as_flags(result['reason'])}")
            for result in self.results
            if result["prediction"] is None
        )
        return ["", *aligned(header, cells), *unanswered]

    def _episodes(self) -> list[str]:
        """With a column for each outcome, which all take their neighbours from one list."""
        shown = self.answered[:_OUTCOMES_SHOWN]
        neighbors = min((one["neighbors"] for one in shown), key=len)
        times = np.array([to_micros(to_moment(one["time"])) for one in neighbors], np.int64)
        rows = [
            [
                _place(neighbors[at]),
                f"{neighbors[at]['distance']:.3f}",
                *(self._value(one["neighbors"][at]["target"], one) for one in shown),
            ]
            for at in nearest_episodes(self.fitted, times, _EPISODES_SHOWN)
        ]
        names = [printable(f"{self._name(one)} {one.get('horizon') or ''}") for one in shown]
        followed = names if self.fitted.summary.outcomes else ["What followed"]
        return ["", *aligned(["Nearest episodes", "Distance", *followed], rows)]

    def _facts(self, result: Result, bars: Cadence, brief: bool = False) -> dict[str, str]:
        """What is forecast, by name."""
        facts = {"Forecast": self._value(result["prediction"], result, bars)}
        calibrated = result.get("trust") is not None
        if shares := result.get("probabilities"):
            rates = result.get("baseline_probabilities") or self._base_rates(result)
            facts["Chances" if calibrated else "Votes"] = _shares(shares, list(shares))
            return facts | {"Base rates": _shares(rates, [*shares, *sorted(rates.keys() - shares)])}
        levels = result["quantiles"]
        low, high = (end(levels, key=float) for end in (min, max))
        if low != high:
            share = _percent(float(high) - float(low))
            name = f"{share} range" if calibrated else f"Analogues' middle {share}"
            facts[name] = " to ".join(self._value(levels[end], result) for end in (low, high))
        if low == high or not (brief or levels.keys() <= {low, "0.5", high}):
            facts["Quantiles"] = ", ".join(
                f"{_percent(float(level))}: {self._value(value, result)}"
                for level, value in levels.items()
            )
        if self._target(result) != "forward_volatility" and (
            tails := result.get("expected_shortfall")
        ):
            for level in [low] if brief else tails:
                facts[f"Mean of worst {_percent(float(level))}"] = self._value(tails[level], result)
        if result.get("volatility") is not None:
            facts["Volatility"] = bars.volatility(result["volatility"])
        return facts

    def _evidence(self, result: Result) -> dict[str, str]:
        """What the forecast rests on."""
        count = f"{result['k_used']:,}, worth {result['effective_k'] or 0:.1f} independent ones"
        if result.get("trust") is None:
            return {"Analogues": count}
        if votes := result.get("analogue_probabilities"):
            alone, other = _shares(votes, list(result["probabilities"])), "the base rates"
        else:
            alone = self._value(result.get("analogues"), result)
            other = f"the baseline, {self._value(result.get('baseline'), result)}"
        trust = f"{result['trust']:.0%} in them; the rest in {other}"
        return {"Analogues": count, "They alone say": alone, "Trust": trust}

    def _base_rates(self, result: Result) -> dict[str, float]:
        """Of all the labels that were usable at the state's time."""
        history = self.fitted.history
        by_name = {(one.name.target, str(one.name.horizon)): one for one in history.outcomes}
        labels = by_name[result["target"], str(result["horizon"])] if by_name else history
        assert labels.classes is not None
        usable = history.usable_at[: history.count] <= to_micros(to_moment(result["time"]))
        counts = np.bincount(labels.targets[: history.count][usable].astype(np.int64))
        return dict(zip(as_keys(labels.classes), counts / counts.sum(), strict=False))

    def _target(self, result: Result) -> str:
        return result.get("target") or self.fitted.summary.target

    def _name(self, result: Result) -> str:
        return self._target(result).removeprefix("forward_")

    def _ahead(self, result: Result) -> str:
        horizon = result.get("horizon") or next(iter(self.fitted.spec.horizons), None)
        return self.bars.next(horizon) if horizon else "next outcome"

    def _value(self, value: Any, result: Result, bars: Cadence | None = None) -> str:
        return printable(outcome(value, self._target(result), bars))


def _shares(shares: dict[str, float], order: list[str]) -> str:
    return ", ".join(f"{label} {shares.get(label, 0):.0%}" for label in order)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _place(neighbor: Result) -> str:
    return printable(f"{_when(neighbor['time'])} {neighbor['entity'] or ''}".strip())


def _when(time: str) -> str:
    return time.removesuffix("T00:00:00Z").replace("T", " ").replace("Z", " UTC")

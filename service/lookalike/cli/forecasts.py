"""What `lookalike forecast` finds, and how it is shown."""

import json
from collections import Counter
from collections.abc import Sequence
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
        model = source.fit(where)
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


def _document(source: Source, model: Model, device: str, results: list[Result]) -> dict[str, Any]:
    """`results` are those of the predict route, each with its `neighbors`."""
    return {
        "columns": source.columns,
        "notes": list(source.table.notes),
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
    """The forecasts of one target at one horizon, as text."""

    source: Source
    fitted: Fitted
    results: Sequence[Result]

    def lines(self) -> list[str]:
        horizon, name = (
            next(iter(self.fitted.spec.horizons), None),
            self.target.removeprefix("forward_"),
        )
        ahead = self.bars.next(horizon).capitalize() if horizon else "Next outcome"
        times = {result["time"] for result in self.answered}
        start = _when(times.pop()) if len(times) == 1 else "each entity's latest bar"
        said = (one.get(key) for one in self.answered for key in ("note", "caution"))
        notes = Counter(filter(None, said))
        return [
            *(printable(as_flags(note)) for note, _ in notes.most_common(_NOTES_SHOWN)),
            printable(f"{ahead} after {start}: {name}"),
            *(self._one(self.results[0]) if len(self.results) == 1 else self._many()),
        ]

    @property
    def target(self) -> str:
        return self.fitted.summary.target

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
        width, neighbors = max(map(len, facts)) + 2, result["neighbors"]
        times = np.array([to_micros(to_moment(one["time"])) for one in neighbors], np.int64)
        nearest = [
            (_place(one), f"{one['distance']:.3f}", self._value(one["target"]))
            for one in map(
                neighbors.__getitem__, nearest_episodes(self.fitted, times, _EPISODES_SHOWN)
            )
        ]
        return [
            *(printable(f"  {name:<{width}}{value}") for name, value in facts.items()),
            "",
            *aligned(("Nearest episodes", "Distance", "What followed"), nearest),
        ]

    def _many(self) -> list[str]:
        has_volatility = self.target == "forward_volatility" or self.answered[0].get("volatility")
        bars = self.source.bars_by_entity(self.time) if has_volatility else {}
        rows = [
            {"Entity": one["entity"], "Bar": _when(one["time"])}
            | self._facts(one, bars.get(one["entity"], self.bars), brief=True)
            | {"Nearest": "".join(map(_place, one["neighbors"]))}
            for one in self.answered
        ]
        cells = [[printable(row.get(name, "")) for name in rows[0]] for row in rows]
        unanswered = [
            printable(f"  {result['entity']}: {as_flags(result['reason'])}")
            for result in self.results
            if result["prediction"] is None
        ]
        return ["", *aligned(list(rows[0]), cells), *unanswered]

    def _facts(self, result: Result, bars: Cadence, brief: bool = False) -> dict[str, str]:
        """What is forecast, by name."""
        facts = {"Forecast": self._value(result["prediction"], bars)}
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
            facts[name] = f"{self._value(levels[low])} to {self._value(levels[high])}"
        if low == high or not (brief or levels.keys() <= {low, "0.5", high}):
            facts["Quantiles"] = ", ".join(
                f"{_percent(float(level))}: {self._value(value)}" for level, value in levels.items()
            )
        if self.target != "forward_volatility" and (tails := result.get("expected_shortfall")):
            for level in [low] if brief else tails:
                facts[f"Mean of worst {_percent(float(level))}"] = self._value(tails[level])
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
            alone = self._value(result.get("analogues"))
            other = f"the baseline, {self._value(result.get('baseline'))}"
        trust = f"{result['trust']:.0%} in them; the rest in {other}"
        return {"Analogues": count, "They alone say": alone, "Trust": trust}

    def _base_rates(self, result: Result) -> dict[str, float]:
        """Of all the labels that were usable at the state's time."""
        history = self.fitted.history
        assert history.classes is not None
        usable = history.usable_at[: history.count] <= to_micros(to_moment(result["time"]))
        counts = np.bincount(history.targets[: history.count][usable].astype(np.int64))
        return dict(zip(as_keys(history.classes), counts / counts.sum(), strict=False))

    def _value(self, value: Any, bars: Cadence | None = None) -> str:
        return printable(outcome(value, self.target, bars))


def _shares(shares: dict[str, float], order: list[str]) -> str:
    return ", ".join(f"{label} {shares.get(label, 0):.0%}" for label in order)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _place(neighbor: Result) -> str:
    return printable(f"{_when(neighbor['time'])} {neighbor['entity'] or ''}".strip())


def _when(time: str) -> str:
    return time.removesuffix("T00:00:00Z").replace("T", " ").replace("Z", " UTC")

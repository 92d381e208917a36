"""What `lookalike forecast` finds, and how it is shown."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from lookalike.cli import compiling
from lookalike.cli.advice import as_flags
from lookalike.cli.inputs import Source
from lookalike.cli.plain_text import aligned, printable
from lookalike.errors import InvalidInputError
from lookalike.local.model import Model
from lookalike.report.units import Cadence, outcome
from lookalike.specs.times import to_moment
from lookalike.tables.table import split_list

Result = dict[str, Any]

_NEAREST_SHOWN = 10
_NOTES_SHOWN = 3
_CAUTION = "This is what followed similar states. A close analogue is not evidence of skill."


def run(
    source: Source, where: dict[str, Any], as_of: str | None, entities: str | None, as_json: bool
) -> None:
    with compiling.announced():
        model = source.fit(where)
        answer = model.answer(as_of=as_of, entities=split_list(entities) or None)
    results = json.loads(answer.json())
    if all(result["prediction"] is None for result in results):
        raise InvalidInputError(f"There is no forecast. {results[0]['reason']}")
    if as_json:
        print(json.dumps(_document(source, model, answer.device, results), indent=2))
    else:
        outlook = _Outlook(source, model, results)
        print(*source.describe(model), "", *outlook.lines(), "", _CAUTION, sep="\n")


def _document(source: Source, model: Model, device: str, results: list[Result]) -> dict[str, Any]:
    """`results` are those of the predict route, each with its `neighbors`."""
    spec = model.spec.model_dump(mode="json")
    return {
        "columns": source.columns,
        "notes": list(source.table.notes),
        "rows": source.table.frame.height,
        "features": model.summary.features,
        "target": model.summary.target,
        "horizon": spec["horizon"],
        "k": spec["k"],
        "device": device,
        "summary": model.summary.model_dump(mode="json"),
        "results": results,
    }


@dataclass(frozen=True)
class _Outlook:
    """The forecasts of one target at one horizon, as text."""

    source: Source
    model: Model
    results: Sequence[Result]

    def lines(self) -> list[str]:
        horizon, name = self.model.spec.horizon, self.target.removeprefix("forward_")
        ahead = self.bars.next(horizon).capitalize() if horizon else "Next outcome"
        times = {result["time"] for result in self.results if result["prediction"] is not None}
        start = _when(times.pop()) if len(times) == 1 else "each entity's latest bar"
        title = printable(f"{ahead} after {start}: {name}")
        single = len(self.results) == 1
        notes = Counter(result["note"] for result in self.results if result.get("note"))
        said = [printable(as_flags(note)) for note, _ in notes.most_common(_NOTES_SHOWN)]
        return [*said, title, *(self._one(self.results[0]) if single else self._many())]

    @property
    def target(self) -> str:
        return self.model.summary.target

    @cached_property
    def bars(self) -> Cadence:
        return self.source.bars(self.time)

    @property
    def time(self) -> datetime:
        return max(to_moment(result["time"]) for result in self.results if result["time"])

    def _one(self, result: Result) -> list[str]:
        facts = [
            *([("Entity", result["entity"])] if result["entity"] else []),
            ("Forecast", self._value(result["prediction"], self.bars)),
            self._spread(result),
            (
                "Effective k",
                f"{result['effective_k']:.1f} of {result['k_used']:,} (overlaps count as one)",
            ),
        ]
        nearest = [
            (_place(near), f"{near['distance']:.3f}", self._value(near["target"]))
            for near in result["neighbors"][:_NEAREST_SHOWN]
        ]
        width = max(len(name) for name, _ in facts) + 2
        return [
            *(printable(f"  {name:<{width}}{value}") for name, value in facts),
            "",
            *aligned(("Nearest dates", "Distance", "What followed"), nearest),
        ]

    def _many(self) -> list[str]:
        answered = [result for result in self.results if result["prediction"] is not None]
        bars = self.source.bars_by_entity(self.time) if self.target == "forward_volatility" else {}
        rows = [
            (
                printable(result["entity"]),
                _when(result["time"]),
                self._value(result["prediction"], bars.get(result["entity"])),
                self._spread(result)[1],
                f"{result['effective_k']:.1f}",
                _place(result["neighbors"][0]) if result["neighbors"] else "",
            )
            for result in answered
        ]
        header = (
            "Entity",
            "Bar",
            "Forecast",
            self._spread(answered[0])[0],
            "Effective k",
            "Nearest",
        )
        unanswered = [
            printable(f"  {result['entity']}: {as_flags(result['reason'])}")
            for result in self.results
            if result["prediction"] is None
        ]
        return ["", *aligned(header, rows), *unanswered]

    def _spread(self, result: Result) -> tuple[str, str]:
        if shares := result.get("probabilities"):
            return "Votes", printable(
                ", ".join(f"{label} {share:.0%}" for label, share in shares.items())
            )
        low, high = (end(result["quantiles"], key=float) for end in (min, max))
        ends = " to ".join(self._value(result["quantiles"][level]) for level in (low, high))
        return f"Analogues' middle {float(high) - float(low):.0%}", ends

    def _value(self, value: Any, bars: Cadence | None = None) -> str:
        return printable(outcome(value, self.target, bars))


def _place(neighbor: Result) -> str:
    return printable(f"{_when(neighbor['time'])} {neighbor['entity'] or ''}".strip())


def _when(time: str) -> str:
    return time.removesuffix("T00:00:00Z").replace("T", " ").replace("Z", " UTC")

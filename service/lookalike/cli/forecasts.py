"""What `lookalike forecast` finds, and how it is shown."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from lookalike.cli import compiling
from lookalike.cli.inputs import Market
from lookalike.cli.plain_text import aligned, printable
from lookalike.errors import InvalidInputError
from lookalike.local.model import Model

_NEAREST_SHOWN = 10
_CAUTION = "This is what followed similar states. A close analogue is not evidence of skill."


def run(market: Market, keywords: dict[str, Any], as_of: str | None, as_json: bool) -> None:
    with compiling.announced():
        outlook = _outlook(market, Model(**keywords).fit(market.table), as_of)
    print(json.dumps(outlook, indent=2) if as_json else _describe(outlook))


def _outlook(market: Market, model: Model, as_of: str | None) -> dict[str, Any]:
    """What `--json` prints: `results` are those of the predict route, each with its `neighbors`."""
    answer = model.answer(as_of=as_of)
    results = json.loads(answer.json())
    if all(result["prediction"] is None for result in results):
        raise InvalidInputError(f"There is no forecast. {results[0]['reason']}")
    return {
        "columns": asdict(market.columns),
        "notes": list(market.table.notes),
        "rows": market.table.frame.height,
        "features": model.summary.features,
        "target": model.summary.target,
        "horizon": model.spec.horizon,
        "k": model.spec.k,
        "device": answer.device,
        "results": results,
    }


def _describe(outlook: dict[str, Any]) -> str:
    taken = ", ".join(f"{role} {name!r}" for role, name in outlook["columns"].items() if name)
    results, what = outlook["results"], outlook["target"].removeprefix("forward_")
    unit = " per bar" if what == "volatility" else ""
    ahead = "bar" if outlook["horizon"] == 1 else f"{outlook['horizon']} bars"
    lines = [
        f"Read {outlook['rows']:,} rows: {taken}.",
        *map(printable, outlook["notes"]),
        printable(f"Features: {', '.join(outlook['features'])}."),
        "",
        f"{what.capitalize()}{unit} over the {ahead} after {_when(results[0]['time'])}, "
        f"from the {outlook['k']} most similar bars",
        *(_one(results[0], what) if len(results) == 1 else _many(results, what)),
        "",
        _CAUTION,
    ]
    return "\n".join(lines)


def _one(result: dict[str, Any], what: str) -> list[str]:
    facts = [
        ("Forecast", _value(result["prediction"], what)),
        _spread(result, what),
        ("Effective k", f"{result['effective_k']:.1f} (overlapping periods count as one)"),
    ]
    nearest = [
        (_place(near), f"{near['distance']:.3f}", _value(near["target"], what))
        for near in result["neighbors"][:_NEAREST_SHOWN]
    ]
    return [
        *(f"  {name:<13}{value}" for name, value in facts),
        "",
        *aligned(("Nearest dates", "Distance", f"Next {what}"), nearest),
    ]


def _many(results: Sequence[dict[str, Any]], what: str) -> list[str]:
    answered = [result for result in results if result["prediction"] is not None]
    rows = [
        (
            printable(result["entity"]),
            _value(result["prediction"], what),
            _spread(result, what)[1],
            f"{result['effective_k']:.1f}",
            _place(result["neighbors"][0]),
        )
        for result in answered
    ]
    header = ("Entity", "Forecast", _spread(answered[0], what)[0], "Effective k", "Nearest")
    unanswered = [
        printable(f"  {result['entity']}: {result['reason']}")
        for result in results
        if result["prediction"] is None
    ]
    return ["", *aligned(header, rows), *unanswered]


def _spread(result: dict[str, Any], what: str) -> tuple[str, str]:
    if shares := result.get("probabilities"):
        return "Votes", ", ".join(f"{label} {share:.0%}" for label, share in shares.items())
    low, high = (_value(result["quantiles"][level], what) for level in ("0.1", "0.9"))
    return "80% range", f"{low} to {high}"


def _value(value: Any, what: str) -> str:
    return format(value, {"return": "+.2%", "volatility": ".2%"}.get(what, ""))


def _place(neighbor: dict[str, Any]) -> str:
    return printable(f"{_when(neighbor['time'])} {neighbor['entity'] or ''}".strip())


def _when(time: str) -> str:
    return time.removesuffix("T00:00:00Z").replace("T", " ").replace("Z", " UTC")

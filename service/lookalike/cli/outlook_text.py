"""A forecast as text for a terminal."""

from collections.abc import Sequence
from typing import Any

_NEAREST_SHOWN = 10
_CAUTION = "This is what followed similar states. A close analogue is not evidence of skill."


def describe(outlook: dict[str, Any]) -> str:
    taken = ", ".join(f"{role} {name!r}" for role, name in outlook["columns"].items() if name)
    results, what = outlook["results"], outlook["target"].removeprefix("forward_")
    unit = " per bar" if what == "volatility" else ""
    ahead = "bar" if outlook["horizon"] == 1 else f"{outlook['horizon']} bars"
    lines = [
        f"Read {outlook['rows']:,} rows: {taken}.",
        *map(_printable, outlook["notes"]),
        _printable(f"Features: {', '.join(outlook['features'])}."),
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
        *_table(("Nearest dates", "Distance", f"Next {what}"), nearest),
    ]


def _many(results: Sequence[dict[str, Any]], what: str) -> list[str]:
    answered = [result for result in results if result["prediction"] is not None]
    rows = [
        (
            _printable(result["entity"]),
            _value(result["prediction"], what),
            _spread(result, what)[1],
            f"{result['effective_k']:.1f}",
            _place(result["neighbors"][0]),
        )
        for result in answered
    ]
    header = ("Entity", "Forecast", _spread(answered[0], what)[0], "Effective k", "Nearest")
    unanswered = [
        _printable(f"  {result['entity']}: {result['reason']}")
        for result in results
        if result["prediction"] is None
    ]
    return ["", *_table(header, rows), *unanswered]


def _spread(result: dict[str, Any], what: str) -> tuple[str, str]:
    if shares := result.get("probabilities"):
        return "Votes", ", ".join(f"{label} {share:.0%}" for label, share in shares.items())
    low, high = (_value(result["quantiles"][level], what) for level in ("0.1", "0.9"))
    return "80% range", f"{low} to {high}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    first, *others = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return [
        "  " + "   ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)])
        for row in (header, *rows)
    ]


def _value(value: Any, what: str) -> str:
    return format(value, {"return": "+.2%", "volatility": ".2%"}.get(what, ""))


def _place(neighbor: dict[str, Any]) -> str:
    return _printable(f"{_when(neighbor['time'])} {neighbor['entity'] or ''}".strip())


def _when(time: str) -> str:
    return time.removesuffix("T00:00:00Z").replace("T", " ").replace("Z", " UTC")


def _printable(text: str) -> str:
    """A file's text, with no control character left for the terminal to obey."""
    return text if text.isprintable() else repr(text)

"""Charts in one theme, as plain Plotly documents. Text given to these functions stays text."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

# The web page draws its charts from the same file.
_THEME = json.loads(files("lookalike.report").joinpath("templates/theme.json").read_bytes())
_LAYOUT, _COLORS = _THEME["layout"], _THEME["colors"]
INK, MUTED, BLUE, GREEN, RED = (_COLORS[name] for name in ("ink", "muted", "blue", "green", "red"))
SERIES = tuple(_LAYOUT["colorway"])

Trace = dict[str, Any]
Values = Sequence[Any] | np.ndarray[Any, Any] | pl.Series


@dataclass(frozen=True)
class Chart:
    title: str
    figure: dict[str, Any]


def chart(title: str, traces: Sequence[Trace], x: Trace, y: Trace, height: int = 320) -> Chart:
    """`x` and `y` come from `axis`."""
    layout = _LAYOUT | {
        "height": height,
        "showlegend": sum("name" in trace for trace in traces) > 1,
        "xaxis": _LAYOUT["xaxis"] | x,
        "yaxis": _LAYOUT["yaxis"] | y,
    }
    return Chart(title, {"data": list(traces), "layout": layout})


def axis(title: str = "", ticks: str = "", **options: Any) -> Trace:
    """`ticks` is a d3 format such as `.0%`; `options` are Plotly's."""
    text = {"text": label(title), "standoff": 8}
    return {"title": text, "tickformat": ticks, "automargin": True, **options}


def line(
    name: str | None,
    x: Values,
    y: Values,
    color: str | None = None,
    width: float = 1.8,
    dash: str = "solid",
    **options: Any,
) -> Trace:
    """Without a name it is left out of the legend. `options` are Plotly's."""
    style = {"color": color, "width": width, "dash": dash}
    return _trace("scatter", name, x, y) | {"mode": "lines", "line": style, **options}


def band(name: str, x: Values, low: Values, high: Values) -> list[Trace]:
    """The area between two lines."""
    fill = {"fill": "tonexty", "fillcolor": _COLORS["band"]}
    return [line(None, x, low, BLUE, 0), line(name, x, high, BLUE, 0, "solid", **fill)]


def bars(name: str | None, x: Values, y: Values, color: str | None = None) -> Trace:
    """Without a colour, green above zero and red below."""
    trace = _trace("bar", name, x, y)
    signs = [RED if (value or 0) < 0 else GREEN for value in trace["y"]]
    return trace | {"marker": {"color": color or signs}}


def label(text: str) -> str:
    """Plotly reads tags in any label, links included, and templates in some."""
    return html.escape(text, quote=False).replace("%{", "%&#123;")


def _trace(kind: str, name: str | None, x: Values, y: Values) -> Trace:
    named = {"showlegend": False, "hoverinfo": "x+y"} if name is None else {"name": label(name)}
    return {"type": kind, "x": _plain(x), "y": _plain(y), **named}


def _plain(values: Values) -> list[Any]:
    column = values if isinstance(values, pl.Series) else pl.Series(values, strict=False)
    if column.dtype == pl.Datetime:
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        return text.str.strip_suffix(" 00:00:00").to_list()
    if column.dtype == pl.String:
        return [text and label(text) for text in column]
    if column.dtype.is_float():
        column = column.round_sig_figs(5).set(~column.is_finite().fill_null(False), None)
    return column.to_list()

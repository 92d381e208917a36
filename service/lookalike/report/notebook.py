"""A few lines and tables for a notebook cell, and the reports' charts as one Plotly figure."""

import html
import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from lookalike.report.charts import Chart, label

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from lookalike.report.page import Cell, TextTable

_MAX_ROWS = 30
_LONGEST_LINE = 300
_GAP = 120  # pixels above each chart: its title and legend, and the axis of the one before


def call(name: str, spec: BaseModel) -> str:
    """As in `Model(horizon=21, k=50)`, with long values cut."""
    fields = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return f"{name}({', '.join(f'{key}={reprlib.repr(one)}' for key, one in fields.items())})"


def text(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([title, *map(_cut, lines)])


def to_html(title: str, lines: Sequence[str], *tables: "TextTable") -> str:
    """Unstyled, so that it follows the notebook's theme. Everything given is plain text."""
    items = "".join(f"<li>{_escaped(line)}</li>" for line in lines)
    return f"<div><b>{html.escape(title)}</b><ul>{items}</ul>{''.join(map(_table, tables))}</div>"


def figure(charts: Sequence[Chart]) -> "Figure":
    """One above the other, each with its own axes and legend."""
    from plotly.graph_objects import Figure

    heights = [chart.figure["layout"]["height"] + _GAP // 2 for chart in charts]
    total, data = sum(heights) - _GAP, []
    layout: dict[str, Any] = charts[0].figure["layout"] | {
        "template": "plotly_white",
        "height": total + _GAP,
        "margin": {"l": 10, "r": 10, "t": _GAP // 2, "b": _GAP // 2},
        "showlegend": True,
        "annotations": [],
    }
    for place, chart in enumerate(charts):
        own, n = chart.figure["layout"], str(place + 1) * (place > 0)
        top = 1 - sum(heights[:place]) / total
        domain = [max(0, top - (heights[place] - _GAP) / total), top]
        layout[f"xaxis{n}"] = own["xaxis"] | {"anchor": f"y{n}"}
        layout[f"yaxis{n}"] = own["yaxis"] | {"anchor": f"x{n}", "domain": domain}
        layout[f"legend{n}"] = own["legend"] | {"y": top}
        layout["annotations"].append(_title(chart.title, top, own["showlegend"]))
        places = {"xaxis": f"x{n}", "yaxis": f"y{n}", "legend": f"legend{n}"}
        hidden = {} if own["showlegend"] else {"showlegend": False}
        data += [trace | places | hidden for trace in chart.figure["data"]]
    return Figure(data, layout)


def _title(title: str, top: float, above_legend: bool) -> dict[str, Any]:
    place = {"x": 0, "y": top, "xref": "paper", "yref": "paper", "yshift": 6 + 24 * above_legend}
    anchors = {"xanchor": "left", "yanchor": "bottom", "showarrow": False}
    return {"text": f"<b>{label(title)}</b>", **place, **anchors}


def _table(table: "TextTable") -> str:
    def row(tag: str, cells: "Sequence[str | Cell]") -> str:
        sides = ["left"] * table.text_columns + ["right"] * len(cells)
        texts = (_escaped(cell if isinstance(cell, str) else cell.text) for cell in cells)
        parts = (
            f'<{tag} style="text-align:{side}">{text}</{tag}>'
            for side, text in zip(sides, texts, strict=False)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows[:_MAX_ROWS])
    return f"<table><thead>{row('th', table.header)}</thead><tbody>{body}</tbody></table>"


def _escaped(line: str) -> str:
    return html.escape(_cut(line))


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 3] + "..."

"""One state's analogues for a person: a few lines, a table, and charts."""

from typing import TYPE_CHECKING

import polars as pl

from lookalike.report import notebook, words
from lookalike.report.charts import BLUE, INK, MUTED, SERIES, Chart, axis, band, chart, line
from lookalike.specs.analogues import Analogue, Analogues, Levels

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_LISTED = 5
_TABULATED = 10
_MAX_PATHS = 50
_LOG_ABOVE = 8  # the highest price over the lowest
_ORANGE = SERIES[1]


class AnalogueResults(Analogues):
    """`Analogues` that print briefly and can be plotted."""

    @classmethod
    def of(cls, analogues: Analogues) -> "AnalogueResults":
        return cls.model_construct(**dict(analogues))

    def plot(self) -> "Figure":
        """The analogues on the history, and their price paths or else their outcomes."""
        return notebook.figure([_history(self), _paths(self) if self.offsets else _outcomes(self)])

    def __repr__(self) -> str:
        nearest = [
            f"{where}: distance {distance}, then {outcome}"
            for where, distance, outcome in map(_cells, self.neighbors[:_LISTED])
        ]
        return notebook.text(self._title(), [self._forecast(), *nearest])

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from lookalike.report.page import TextTable  # it loads plotly

        rows = [_cells(one) for one in self.neighbors[:_TABULATED]]
        table = TextTable(["Nearest", "Distance", "What followed"], rows)
        return notebook.to_html(self._title(), [self._forecast()], table)

    def _title(self) -> str:
        state = self.forecast
        assert state.time
        place = f"{words.moment(state.time)} {state.entity or ''}".strip()
        return f"{len(self.neighbors):,} analogues of {place}"

    def _forecast(self) -> str:
        if self.forecast.prediction is None:
            return f"No forecast. {self.forecast.reason}"
        mean = "" if self.benchmark is None else f"; the historical mean is {self.benchmark:.4g}"
        ahead = f" for the {self.bars.ahead}" if self.bars.ahead else ""
        return f"Forecast{ahead}: {_value(self.forecast.prediction)}{mean}"


def _history(found: Analogues) -> Chart:
    def series(name: str, levels: Levels, color: str) -> dict[str, object]:
        return line(name, pl.Series(levels.times), levels.levels, color, 1.1)

    own = [one for one in found.neighbors if one.entity == found.forecast.entity]
    times, levels = pl.Series([one.time for one in own]), [one.level for one in own]
    now = pl.Series([found.forecast.time]), [found.query.level]
    traces = [
        series("History", found.history, INK),
        series("Later", found.hindsight.history, MUTED),
        line("Analogues", times, levels, mode="markers", marker={"color": BLUE, "size": 7}),
        line("This date", *now, mode="markers", marker={"color": _ORANGE, "size": 11}),
    ]
    others = [one for one in found.neighbors if one.entity != found.forecast.entity]
    known = [level for level in found.history.levels if level is not None]
    lowest = min(known, default=0.0)
    rug = pl.Series([one.time for one in others]), [lowest] * len(others)
    ticks = {"color": BLUE, "size": 14, "symbol": "line-ns-open"}
    traces.append(line("Other entities' analogues", *rug, mode="markers", marker=ticks))
    wide = bool(found.offsets) and max(known, default=0) > _LOG_ABOVE * lowest
    title = f"When it looked like {found.forecast.entity or 'this'}"
    return chart(
        title,
        [trace for trace in traces if trace["x"]],
        axis(),
        axis("", ",~r", type="log", dtick="D2") if wide else axis(),
    )


def _paths(found: Analogues) -> Chart:
    offsets, shown = found.offsets, found.neighbors[:_MAX_PATHS]
    x = [offset for _ in shown for offset in (*offsets, None)]
    y = [change for one in shown for change in (*one.path, None)]
    now = offsets.index(0)
    traces = [
        line(f"The nearest {len(shown)}", x, y, MUTED, 0.6, opacity=0.55, hoverinfo="skip"),
        *band("Middle 80% of all", offsets, found.fan.low, found.fan.high),
        line("Their mean", offsets, found.fan.mean, BLUE, 2.2),
        line("This date", offsets, found.query.path, _ORANGE, 2.4),
    ]
    if found.hindsight.path[now + 1] is not None:
        traces.append(
            line("Followed", offsets[now:], found.hindsight.path[now:], _ORANGE, 2, "dot")
        )
    return chart(
        "Price paths",
        traces,
        axis(f"{found.bars.name.capitalize()}s from the date"),
        axis("", "~%"),
    )


def _outcomes(found: Analogues) -> Chart:
    outcomes = line(None, [one.target for one in found.neighbors], [])["x"]
    trace = {"type": "histogram", "x": outcomes, "marker": {"color": BLUE}}
    return chart("What followed", [trace], axis(), axis("Analogues"), 260)


def _cells(one: Analogue) -> list[str]:
    assert one.time
    where = f"{words.moment(one.time)} {one.entity or ''}".strip()
    return [where, f"{one.distance:.3f}", _value(one.target)]


def _value(value: object) -> str:
    return words.number(value) if isinstance(value, float) else str(value)

"""Bars that a model passed over or changed, kept so that notes and reasons can name them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import Floats, Ints
from lookalike.errors import quoted
from lookalike.features.continuity import CHANGE, HOLE
from lookalike.features.timeline import Timeline
from lookalike.specs.times import DAY, day

NOT_POSITIVE, JUMP = 3, 4
_SHOWN = 10
_NOTES = {
    HOLE: "Holes, which no label or lookback spans",
    CHANGE: "Changes of bar length, which no label or lookback spans",
    NOT_POSITIVE: "Prices that are not positive, taken as missing",
    JUMP: "Jumps taken out",
}


@dataclass(frozen=True, eq=False)
class Flaws:
    """In the order of `bars`."""

    bars: Ints  # as `Timeline.bars`
    kinds: Ints
    figures: Floats  # the days since the row before, the price, or its ratio to the one before
    times: Ints
    entities: Ints
    names: pl.Series | None

    @classmethod
    def of(
        cls,
        timeline: Timeline,
        found: dict[int, tuple[Ints, Floats]],
        cutoff: int,
        breaks: bool = False,
    ) -> Self:
        """`found` has the bars and figures of some kinds; the timeline's `breaks` can be added."""
        times, parts = timeline.ordered_times, dict(found)
        for kind in (HOLE, CHANGE) if breaks and not timeline.bridged else ():
            bars = np.flatnonzero(timeline.continuity.breaks == kind)
            parts[kind] = bars, (times[bars] - times[bars - 1]) / DAY
        kinds = np.repeat(np.array(list(parts), np.int64), [len(at) for at, _ in parts.values()])
        bars = np.concatenate([kinds[:0], *(at for at, _ in parts.values())])
        figures = np.concatenate([np.empty(0), *(some for _, some in parts.values())])
        kept = np.argsort(bars, kind="stable")
        kept = kept[times[bars[kept]] <= cutoff]
        entities = timeline.entities[timeline.by_entity[bars[kept]]].astype(np.int64)
        return cls(
            bars[kept], kinds[kept], figures[kept], times[bars[kept]], entities, timeline.names
        )

    @property
    def nbytes(self) -> int:
        return 5 * self.bars.nbytes

    def notes(self) -> list[str]:
        """A sentence for each kind that occurs."""
        counts = {kind: int((self.kinds == kind).sum()) for kind in _NOTES}
        return [f"{_NOTES[kind]} ({n:,}): {self.listed(kind)}." for kind, n in counts.items() if n]

    def listed(self, kind: int) -> str:
        """The first few of a kind; empty if there is none."""
        places = np.flatnonzero(self.kinds == kind)
        more = f" and {len(places) - _SHOWN:,} more" if len(places) > _SHOWN else ""
        return ", ".join(map(self._named, places[:_SHOWN])) + more

    def latest(self, entity: int, bar: int, reach: int) -> str | None:
        """What spoils a lookback of `reach` bars from that one, if anything does."""
        place = int(self.bars.searchsorted(bar, side="right")) - 1
        if place < 0 or self.entities[place] != entity or bar - self.bars[place] > reach:
            return None
        causes = {
            HOLE: "a hole of",
            CHANGE: "a change of bar length at",
            NOT_POSITIVE: "a price that is not positive,",
        }
        cause = causes.get(self.kinds[place])
        return cause and f"{cause} {self._named(place)}"

    def _named(self, place: int) -> str:
        when, figure = day(self.times[place]), self.figures[place]
        words = {
            HOLE: f"{figure:,.0f} days before {when}",
            CHANGE: when,
            NOT_POSITIVE: f"{figure:g} on {when}",
            JUMP: f"{figure - 1:+.1%} on {when}",
        }[self.kinds[place]]
        if self.names is None:
            return words
        return f"{words} in {quoted(self.names[int(self.entities[place])])}"

"""The float32 space in which engines work, and the proof that their candidates are enough.

Rows and queries are centred, brought to about unit size and clipped, which can only shorten a
distance. There an engine's *score* of a row is its squared Euclidean or its Manhattan distance,
wrong by the rounding of the coordinates and of a float32 sum and, where it comes from products
that cancel, by a share of the row's and the query's *sizes*, a size being the score against
the origin. A row within r of a query is no further than r beyond the query from the origin, which
bounds the score of every row that could belong among the nearest, however wild the other rows
are. If each row left out scored above that bound, the candidates are enough.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search.metric import Metric
from lookalike.search.queries import Queries

Singles = NDArray[np.float32]

CLIP = 60_000.0  # Within float16's range.
_MIN_WEIGHT = 1e-12  # A lighter feature is left out of scores, which again only lowers them.
_COORDINATE_ROUNDING = 2.0**-22  # Rounded to float32, times a rounded weight, rounded again.
_SCORE_UNDERFLOW = 1e-25
_DISTANCE_UNDERFLOW = 1e-150
_SAMPLE = 512
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_CHUNK_VALUES = 1 << 17


def float32_rounding(width: int) -> float:
    """The rounding bound of float32 arithmetic, summed in any order, on rounded inputs."""
    return (4 * width + 16) * 2.0**-24


class Rounding(NamedTuple):
    """How far an engine's scores may stray, beyond float32 coordinates and a float32 sum."""

    cancelling: float = 0.0  # Times the row's size plus the query's.
    storing: float = 0.0  # Of each of a row's coordinates, relative to it,
    underflow: float = 0.0  # and absolute.


@dataclass(frozen=True)
class Batch:
    """Queries as engines take them: query i's distance to a row is that from `points[i]` to
    `weights[groups[i]] * row`. Queries of a group are adjacent and ascend by `hi`."""

    weights: Singles  # (groups, width); the largest of each is 1.
    points: Singles  # (queries, width)
    groups: Ints
    lo: Ints
    hi: Ints
    sizes: Floats  # The score of each point against the origin.
    units: Floats  # The true distance that a distance of 1 in this space stands for.
    ceilings: Floats  # No row that scores above this is needed; engines may use it to save work.

    def pick(self, which: slice | Ints) -> "Batch":
        weights, *others = vars(self).values()
        return Batch(weights, *(np.ascontiguousarray(each[which]) for each in others))

    def chunks(self, size: int) -> list["Batch"]:
        starts = range(0, len(self.lo), size)
        return [self] if len(starts) == 1 else [self.pick(slice(at, at + size)) for at in starts]


class Space:
    """A float32 view of the rows. It affects how fast an answer is found, never the answer."""

    def __init__(self, rows: Floats, metric: Metric) -> None:
        self.rows, self.metric = rows, metric
        self.norm = metric.norm
        sample = rows[self.sampled(_SAMPLE)]
        self._centre = np.sort(sample, axis=0)[len(sample) // 2]
        with np.errstate(all="ignore"):
            gaps = sample - self._centre
            gaps = np.abs(gaps if metric.mix is None else gaps @ metric.mix)
            spread = np.sort(gaps, axis=0)[len(gaps) * 9 // 10]
            spread = np.where(spread > 0, spread, gaps.max(axis=0))
            self._spread = np.where((spread > 1e-150) & (spread < 1e150), spread, 1.0)
            self._reach = np.zeros(len(self._centre))
            if metric.mix is not None:
                self._reach = np.maximum(rows.max(0) - self._centre, self._centre - rows.min(0))
        self.width, self._shrink = len(self._spread), 1 / self._spread

    def project(self, points: Floats, which: Ints, out: Singles) -> None:
        """Write `points[which]` into the first rows and columns of `out`."""
        centre = self._centre
        if self.metric.mix is not None:
            with np.errstate(all="ignore"):
                points = (points[which] - centre) @ self.metric.mix
            centre, which = np.zeros(self.width), np.arange(len(which))
        _project(points, which, centre, self._shrink, out)

    def select(self, rows: Ints) -> Singles:
        out = np.empty((len(rows), self.width), np.float32)
        self.project(self.rows, rows, out)
        return out

    def sampled(self, count: int) -> Ints:
        """Up to `count` rows, in order, spread so that no panel's entities are in step."""
        if count >= len(self.rows):
            return np.arange(len(self.rows))
        places = np.arange(count) + np.arange(count) ** 2 * _GOLDEN_RATIO % 1
        return np.minimum(places * (len(self.rows) / count), len(self.rows) - 1).astype(np.int64)

    def project_rows(self, part: slice, out: Singles) -> None:
        self.project(self.rows, np.arange(*part.indices(len(self.rows))), out)

    def chunks(self, multiple: int = 1) -> list[slice]:
        """The rows in slices that fit a core's cache, each starting at a multiple of `multiple`."""
        step = max(1, _CHUNK_VALUES // (self.width * multiple)) * multiple
        return [slice(start, start + step) for start in range(0, len(self.rows), step)]

    def projected(self, width: int | None = None) -> Singles:
        """All rows, padded with zeros to `width` columns."""
        out = np.zeros((len(self.rows), width or self.width), np.float32)
        threads.run(lambda part: self.project_rows(part, out[part]), self.chunks())
        return out

    def batch(self, queries: Queries, ceilings: Floats) -> Batch:
        points = np.empty((len(queries.slots), self.width), np.float32)
        self.project(queries.points, queries.slots, points)
        scales = queries.scales if self.metric.mix is None else np.ones((1, self.width))
        weights, groups, sizes, units = _weigh(
            points, scales, queries.scale_ids, self._spread, self.norm.value
        )
        return Batch(weights, points, groups, queries.lo, queries.hi, sizes, units, ceilings)

    def score_bounds(
        self, queries: Queries, batch: Batch, distances: Floats, rounding: Rounding
    ) -> Floats:
        """The highest score that an engine can give a row within `distances` of each query."""
        with np.errstate(all="ignore"):
            radius = np.sqrt(2 * distances) if self.metric.kind == "half_squared" else distances
            blur = self._blur(queries)
        underflow = rounding.underflow * self.width ** (1 / self.norm)
        errors = float32_rounding(self.width), rounding.cancelling, rounding.storing, underflow
        return _bounds(radius, blur, batch.units, batch.sizes, self.norm.value, *errors)

    def _blur(self, queries: Queries) -> Floats:
        """The most that float64 itself can move a distance, beyond its relative error."""
        if self.metric.mix is None:
            return np.zeros(len(queries.slots))
        # Mixing can cancel large gaps, and their rounding stays behind.
        extent = self._reach + np.abs(queries.points[queries.slots] - self._centre)
        lost = extent @ np.abs(self.metric.mix).sum(axis=1) * (len(self._centre) + 2) * 2.0**-51
        return np.asarray(lost)


@kernel
def _bounds(
    radii: Floats,
    blurs: Floats,
    units: Floats,
    sizes: Floats,
    norm: int,
    summing: float,
    cancelling: float,
    storing: float,
    underflow: float,
) -> Floats:
    bounds = np.empty(len(radii))
    for i in range(len(radii)):
        radius = (radii[i] + blurs[i] + _DISTANCE_UNDERFLOW) / units[i]
        length = sizes[i] if norm == 1 else np.sqrt(sizes[i])
        radius += (
            _COORDINATE_ROUNDING * (2 * length + radius) + storing * (length + radius) + underflow
        )
        cancelled = (length + radius) ** norm + sizes[i]
        bounds[i] = radius**norm * (1 + summing) + cancelling * cancelled + _SCORE_UNDERFLOW
    return bounds


@kernel
def _project(points: Floats, which: Ints, centre: Floats, scale: Floats, out: Singles) -> None:
    for i in range(len(which)):
        row = np.uint64(which[i])
        for j in range(len(scale)):
            value = (points[row, j] - centre[j]) * scale[j]
            value = value if value < CLIP else CLIP  # A mix can overflow to NaN.
            out[i, j] = value if value > -CLIP else -CLIP


@kernel
def _weigh(
    points: Singles, scales: Floats, scale_ids: Ints, spread: Floats, norm: int
) -> tuple[Singles, Ints, Floats, Floats]:
    """Multiply `points` by their weights in place. Returns weights, groups, sizes and units."""
    count, width = points.shape
    weights = np.zeros((min(count, len(scales)), width), np.float32)
    groups, sizes, units = np.empty(count, np.int64), np.empty(count), np.empty(count)
    group, unit = -1, 0.0
    for i in range(count):
        if i == 0 or scale_ids[i] != scale_ids[i - 1]:
            group, unit = group + 1, 0.0
            for j in range(width):
                unit = max(unit, scales[scale_ids[i], j] * spread[j])
            for j in range(width):
                weight = scales[scale_ids[i], j] * spread[j] / unit
                weights[group, j] = weight if weight > _MIN_WEIGHT else 0.0
        for j in range(width):
            points[i, j] *= weights[group, j]
        size = 0.0
        for j in range(width):
            value = np.float64(points[i, j])
            size += abs(value) if norm == 1 else value * value
        groups[i], sizes[i], units[i] = group, size, unit
    return weights, groups, sizes, units

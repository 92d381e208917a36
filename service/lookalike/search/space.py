"""The float32 space in which engines work, and the proof that their candidates are enough.

Rows and queries are centred, brought to about unit size and clipped, which can only shorten a
distance. There an engine's *score* of a row is its squared Euclidean or its Manhattan distance,
wrong by at most `rounding * (size of the row + size of the query)`, a size being the score
against the origin. A row within r of a query is no further than r beyond the query from the
origin, which bounds the score of every row that could belong among the nearest, however wild
the other rows are. If each row left out scored above that bound, the candidates are enough.
"""

from dataclasses import dataclass

import numpy as np

from lookalike import threads
from lookalike.compiled import kernel
from lookalike.search.metric import Floats, Integers, Metric, Singles
from lookalike.search.queries import Queries

_CLIP = 1e9  # Keeps every float32 sum of squares finite.
_LEAST_WEIGHT = 1e-12  # A lighter feature is left out of scores, which again only lowers them.
_SCORE_UNDERFLOW = 1e-25
_DISTANCE_UNDERFLOW = 1e-150
_SAMPLE = 512
_CHUNK_VALUES = 1 << 17


def float32_rounding(width: int) -> float:
    """The rounding bound of float32 arithmetic, summed in any order, on rounded inputs."""
    return (4 * width + 16) * 2.0**-24


@dataclass(frozen=True)
class Batch:
    """Queries as engines take them: the distance to a row is that of `weights * row` to `points`.

    Queries of equal `groups` are adjacent, have equal weights and ascend by `hi`.
    """

    points: Singles  # (queries, width)
    weights: Singles  # (queries, width)
    groups: Integers
    lo: Integers
    hi: Integers
    sizes: Floats  # The score of each point against the origin.
    units: Floats  # The true distance that a distance of 1 in this space stands for.

    def chunks(self, size: int) -> list["Batch"]:
        if len(self.lo) <= size:
            return [self]
        cuts = (slice(start, start + size) for start in range(0, len(self.lo), size))
        return [Batch(*(values[cut] for values in vars(self).values())) for cut in cuts]


class Space:
    """A float32 view of the rows. It affects how fast an answer is found, never the answer."""

    def __init__(self, rows: Floats, metric: Metric) -> None:
        self.rows, self.metric = rows, metric
        self.manhattan = metric.kind == "manhattan"
        sample = rows[:: max(1, len(rows) // _SAMPLE)]
        self._centre = np.sort(sample, axis=0)[len(sample) // 2]
        with np.errstate(all="ignore"):
            gaps = sample - self._centre
            gaps = np.abs(gaps if metric.mix is None else gaps @ metric.mix)
            spread = np.sort(gaps, axis=0)[len(gaps) * 9 // 10]
            self._spread = np.where((spread > 1e-150) & (spread < 1e150), spread, 1.0)
            self._reach = np.zeros(len(self._centre))
            if metric.mix is not None:
                self._reach = np.maximum(rows.max(0) - self._centre, self._centre - rows.min(0))
        self.width = len(self._spread)

    def project(self, points: Floats, out: Singles) -> None:
        """Write `points` into the first rows and columns of `out`."""
        centre = self._centre
        if self.metric.mix is not None:
            with np.errstate(all="ignore"):
                points, centre = (points - centre) @ self.metric.mix, np.zeros(self.width)
        _project(points, centre, 1 / self._spread, out)

    def chunks(self, multiple: int = 1) -> list[slice]:
        """The rows in slices that fit a core's cache, each starting at a multiple of `multiple`."""
        step = max(1, _CHUNK_VALUES // (self.width * multiple)) * multiple
        return [slice(start, start + step) for start in range(0, len(self.rows), step)]

    def projected(self, width: int | None = None) -> Singles:
        """All rows, padded with zeros to `width` columns."""
        out = np.zeros((len(self.rows), width or self.width), np.float32)
        threads.run(lambda part: self.project(self.rows[part], out[part]), self.chunks())
        return out

    def batch(self, queries: Queries) -> Batch:
        points = np.empty((len(queries), self.width), np.float32)
        self.project(queries.points, points)
        scales = queries.scales if self.metric.mix is None else np.ones((1, self.width))
        weights, sizes, units = _weigh(
            points, scales, queries.scale_ids, self._spread, self.manhattan
        )
        return Batch(points, weights, queries.scale_ids, queries.lo, queries.hi, sizes, units)

    def score_bounds(
        self, queries: Queries, batch: Batch, distances: Floats, rounding: float
    ) -> Floats:
        """The highest score that an engine can give a row within `distances` of each query."""
        with np.errstate(all="ignore"):
            radius = np.sqrt(2 * distances) if self.metric.kind == "half_squared" else distances
            radius = (radius + self._blur(queries)) / batch.units
            if self.manhattan:
                bound = radius + rounding * (2 * batch.sizes + radius)
            else:
                bound = radius**2 + rounding * ((np.sqrt(batch.sizes) + radius) ** 2 + batch.sizes)
        return bound + _SCORE_UNDERFLOW

    def _blur(self, queries: Queries) -> Floats | float:
        """The most that float64 itself can move a distance, beyond its relative error."""
        if self.metric.mix is None:
            return _DISTANCE_UNDERFLOW
        # Mixing can cancel large gaps, and their rounding stays behind.
        extent = self._reach + np.abs(queries.points - self._centre)
        lost = extent @ np.abs(self.metric.mix).sum(axis=1) * (len(self._centre) + 2) * 2.0**-51
        return lost + _DISTANCE_UNDERFLOW


@kernel
def _project(points: Floats, centre: Floats, scale: Floats, out: Singles) -> None:
    for i in range(len(points)):
        for j in range(len(scale)):
            value = (points[i, j] - centre[j]) * scale[j]
            out[i, j] = _CLIP if not value < _CLIP else max(value, -_CLIP)


@kernel
def _weigh(
    points: Singles, scales: Floats, scale_ids: Integers, spread: Floats, manhattan: bool
) -> tuple[Singles, Floats, Floats]:
    """Multiply `points` in place by their weights, of which each query's largest is 1."""
    count, width = points.shape
    weights, sizes, units = np.empty((count, width), np.float32), np.empty(count), np.empty(count)
    for i in range(count):
        if i and scale_ids[i] == scale_ids[i - 1]:
            units[i] = units[i - 1]
            for j in range(width):
                weights[i, j] = weights[i - 1, j]
        else:
            units[i] = 0.0
            for j in range(width):
                units[i] = max(units[i], scales[scale_ids[i], j] * spread[j])
            for j in range(width):
                weight = scales[scale_ids[i], j] * spread[j] / units[i]
                weights[i, j] = weight if weight > _LEAST_WEIGHT else 0.0
        size = 0.0
        for j in range(width):
            points[i, j] *= weights[i, j]
            value = np.float64(points[i, j])
            size += abs(value) if manhattan else value * value
        sizes[i] = size
    return weights, sizes, units

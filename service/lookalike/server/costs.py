"""What a prediction will take, known before it starts: its work, its memory and its chunks.

Work is counted in neighbours, each of which takes under a microsecond to find and to use.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.arrays import Floats
from lookalike.errors import TooLargeError
from lookalike.forecast import Answer, Fitted, Prepared
from lookalike.forecast.novelty import SAMPLE
from lookalike.runtime import memory
from lookalike.server.settings import Settings

# As much work as one neighbour.
_SCANNED_VALUES = {"cpu": 100_000, "gpu": 10_000_000}
_RELEARNED_VALUES = 20

_SMALL_WORK = 50_000
_SMALL_BYTES = 4 * 2**20
_FIRST_CHUNK_WORK = 500_000
_CHUNK_SECONDS = 0.25
_CHUNK_BYTES = 96 * 2**20
_TRACK_RECORD = 10_000  # rows, at most
_WIDEST_SPACING = 16  # how many times wider a search under `spacing` tends to grow

_BYTES_PER_NEIGHBOR = 80
_BYTES_PER_LISTED = 600
_BYTES_PER_COLUMN = 120
_BYTES_PER_FEATURE = 32
_COLUMNS = 20  # of a forecast, besides its quantiles


@dataclass(frozen=True, eq=False)
class Cost:
    """`listed` says that the reply is to hold the neighbours, not only their forecasts."""

    queries: Prepared
    listed: bool
    columns: int = 0  # that were asked for with each neighbour

    def is_small(self, settings: Settings) -> bool:
        """Whether it is over in a moment and within every limit, even if no fold is shared."""
        count, rows = len(self.queries), self._fitted.history.count
        work = count * (self._width + _COLUMNS + self._relearning(rows) + self._scan(rows, "cpu"))
        most = min(_SMALL_WORK, settings.max_neighbors, settings.max_listed)
        return work + self._calibration <= most and count * self._query_bytes() <= _SMALL_BYTES

    def chunks(self, settings: Settings) -> Iterator[Answer]:
        """The answer in parts, each sized by the time that the last took; or a 413 or 503."""
        work = self._work().cumsum()
        self._check(int(work[-1]) + self._calibration if len(work) else 0, settings)
        query_bytes = self._query_bytes()
        longest = max(1, _CHUNK_BYTES // query_bytes)
        memory.reserve("the search", min(longest, len(work)) * query_bytes)
        start, done, step = 0, 0.0, float(_FIRST_CHUNK_WORK)
        while True:
            stop = int(np.clip(work.searchsorted(done + step), start + 1, start + longest))
            began = time.perf_counter()
            answer = self.queries.answer(slice(start, stop))
            seconds = time.perf_counter() - began
            yield answer
            if stop >= len(work):
                return
            step = (work[stop - 1] - done) * min(4, _CHUNK_SECONDS / seconds)
            start, done = stop, work[stop - 1]

    def _check(self, work: int, settings: Settings) -> None:
        count, k = len(self.queries), self.queries.k or self._fitted.summary.k
        if self.listed and count * k * self._outcomes > settings.max_listed:
            raise TooLargeError(
                f"{count:,} queries at k={k:,} would list more than {settings.max_listed:,} "
                "neighbours (LOOKALIKE_MAX_LISTED); send fewer queries at a time, or lower k."
            )
        if work > settings.max_neighbors:
            raise TooLargeError(
                f"{count:,} queries at k={k:,}, with their scans and folds, are the work of "
                f"{work:,} neighbours, and the limit is {settings.max_neighbors:,} "
                "(LOOKALIKE_MAX_NEIGHBORS); ask for fewer queries or dates, lower k, or backtest."
            )

    def _work(self) -> Floats:
        """Of each query. The first under each fold also bears the learning of that fold."""
        ranges = self._fitted.schedule.locate(self.queries.batch.as_of)
        device = "cpu" if self._fitted.backend.status().device == "cpu" else "gpu"
        work = self._width + self._scan(np.maximum(ranges.hi - ranges.lo, 0), device)
        firsts = np.unique((ranges.fold_lo << 32) | ranges.fold_hi, return_index=True)[1][1:]
        rows = np.maximum(ranges.fold_hi - ranges.fold_lo, 0)[firsts]
        work[firsts] += self._relearning(rows) + SAMPLE * work[firsts] * (not self.listed)
        return np.asarray(work)

    def _scan(self, rows: Any, device: str) -> Any:
        return rows * (self._fitted.width / _SCANNED_VALUES[device])

    def _relearning(self, rows: Any) -> Any:
        return rows * (self._fitted.width * self._fitted.relearns / _RELEARNED_VALUES)

    def _query_bytes(self) -> int:
        columns = _COLUMNS + 2 * len(self._fitted.spec.quantiles)
        classes = self._fitted.history.classes
        columns += 0 if classes is None else 3 * len(classes)
        neighbor = _BYTES_PER_LISTED + _BYTES_PER_COLUMN * (self.columns + len(self._fitted.joined))
        described = self._outcomes * (
            self._k * neighbor if self.listed else columns * _BYTES_PER_COLUMN
        )
        return (
            described + self._width * _BYTES_PER_NEIGHBOR + self._fitted.width * _BYTES_PER_FEATURE
        )

    @property
    def _fitted(self) -> Fitted:
        return self.queries.fitted

    @property
    def _outcomes(self) -> int:
        return len(self._fitted.history.outcomes) or 1

    @property
    def _k(self) -> int:
        return min(self.queries.k or self._fitted.summary.k, self._fitted.history.count)

    @property
    def _width(self) -> int:
        wider = self._k * min(1 + self._fitted.spec.spacing, _WIDEST_SPACING)
        return max(min(wider, self._fitted.history.count), self._k * self._outcomes)

    @property
    def _calibration(self) -> int:
        """A calibrated model that is given another k measures its track record anew."""
        fitted = self._fitted
        anew = fitted.summary.method == "calibrated" and self.queries.k != fitted.k
        return min(_TRACK_RECORD, fitted.history.count) * self._width * anew

"""The stored rows as a model holds them: once, in tie order."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import call
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Floats, Ints, Mask
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.columns import encode
from lookalike.features.continuity import BarLengths
from lookalike.features.dates import Clock
from lookalike.features.flaws import Flaws
from lookalike.features.paths import Paths
from lookalike.features.sections import RankedSections
from lookalike.forecast.columns import Columns
from lookalike.forecast.outcomes import Outcome, joint
from lookalike.forecast.units import Scaled
from lookalike.runtime import threads
from lookalike.specs.models import ReturnsUnit
from lookalike.specs.times import Span
from lookalike.tables.spans import shift

_STACKED_CELLS = 2**18  # a block is copied twice, and stays in the cache in between


@dataclass(frozen=True, eq=False)
class History:
    """Arrays by *position*. The first `count` positions are the rows that can be neighbours,
    ordered by `usable_at` (unknown ends last), time, entity and `row`. The other stored rows
    follow, since they can still be queries.
    """

    values: Floats  # (n, d), lagged; ranks under the `rank` scaler; NaN if missing
    targets: Floats  # places in `classes` for classification; NaN if unlabelled
    usable_at: Ints  # (count,)
    known_at: Ints
    times: Ints
    rows: Ints
    entities: Codes
    bars: Ints  # increases by one from each row to its entity's next
    groups: Codes | None  # as `grouped` gives them
    classes: pl.Series | None
    entity_names: pl.Series | None
    group_names: pl.Series | None
    sections: RankedSections | None
    missing: dict[str, int]  # labelled rows that lack each feature
    dropped: int
    units: Floats | None  # as in `Scaled`
    scaled: Scaled | None
    outcomes: list[Outcome]  # if there are several; a row is labelled once all of them are
    clock: Clock
    live_until: Ints | None  # in a panel: when each row stops standing for its entity
    bar_lengths: BarLengths | None
    levels: Floats | None  # with `states`: the prices less jumps, or the returns compounded
    returns_unit: ReturnsUnit | None
    flaws: Flaws
    published: dict[str, Ints]  # of each joined column's values
    paths: Paths | None  # by `bars`

    @property
    def count(self) -> int:
        return len(self.usable_at)

    @property
    def nbytes(self) -> int:
        parts = [*vars(self).values(), *self.outcomes]
        names = sum(part.estimated_size() for part in parts if isinstance(part, pl.Series))
        joined = sum(times.nbytes for times in _distinct(self.published))
        return int(names) + joined + sum(getattr(part, "nbytes", 0) for part in parts)


def arrange(columns: Columns) -> History:
    """Read a table, keeping only the rows and labels known by the cutoff."""
    spec, timeline, each = columns.spec, columns.timeline, columns.outcomes()
    panel = columns.table.time is not None and timeline.names is not None
    steps: list[Callable[[], Any]] = [
        lambda: [one.labels() for one in each],
        lambda: timeline.live_until(spec.max_age) if panel else None,
    ]
    own, until = threads.run(call, steps)
    labels = joint(each, own)
    paths, features = columns.shapes(), columns.features()
    targets, order, cutoff, flaws = labels.values, timeline.by_time, columns.cutoff, columns.flaws()
    if cutoff != NEVER:
        targets = np.where(labels.known_at <= cutoff, targets, np.nan)
        order = order[timeline.times[order] <= cutoff]
    labelled = ~np.isnan(targets)
    complete, missing = _complete(features, labelled)
    kept = labelled if spec.missing == "median" else complete
    units = columns.units()
    if units is not None:
        kept = kept & ~np.isnan(units)
    # Calibrated's own states lack only their first bars, and there is nothing to leave out.
    if spec.missing is None and (spec.features or columns.method == "plain"):
        _refuse_to_drop_most(missing, int(kept.sum()), int(labelled.sum()), flaws)

    usable_at = usable_times(timeline.times, labels.known_at, spec.embargo)
    rows, count = _positions(order, kept, usable_at)
    # A single series mostly comes in this order, and its arrays then need no second copy.
    placed = slice(len(rows)) if _ascending(rows) and rows.max(initial=0) < len(rows) else rows
    times, values = timeline.times[rows], _stack(features, rows)
    until = None if until is None else until[rows]
    sections = RankedSections.of(values, times, until) if spec.scaler == "rank" else None
    group_names, bar_lengths, groups = _groups(columns)
    bars, by_position = (
        timeline.bars[placed],
        {id(at): at[rows] for at in _distinct(columns.published)},
    )
    targets, units = targets[rows], None if units is None else units[rows]
    several = list(zip(each, own, strict=True)) if len(each) > 1 else []
    return History(
        values=values if sections is None else sections.rank(values, times),
        targets=targets,
        usable_at=usable_at[placed][:count],
        known_at=np.require(labels.known_at[placed], requirements="W"),
        times=times,
        rows=rows if columns.numbers is None else columns.numbers[rows],
        entities=timeline.entities[rows],
        bars=bars,
        groups=None if groups is None else groups[rows],
        classes=labels.classes,
        entity_names=timeline.names,
        group_names=group_names,
        sections=sections,
        missing=missing,
        dropped=int(labelled.sum()) - count,
        units=units,
        scaled=None if several else columns.scaled(units, targets, rows),
        outcomes=[Outcome.of(*pair, units, rows) for pair in several],
        clock=Clock(
            timeline.clock[: timeline.clock.searchsorted(cutoff, "right")], columns.table.time_info
        ),
        live_until=until,
        bar_lengths=bar_lengths,
        levels=columns.levels.values[bars] if columns.levels else None,
        returns_unit=columns.returns_unit,
        flaws=flaws,
        published={name: by_position[id(at)] for name, at in columns.published.items()},
        paths=paths,
    )


def _positions(order: Ints, kept: Mask, usable_at: Ints) -> tuple[Ints, int]:
    """The rows in tie order, and how many of them can be neighbours."""
    pool, rest = order[kept[order]], order[~kept[order]]
    if not _ascending(usable_at[pool]):
        pool = pool[np.argsort(usable_at[pool], kind="stable")]
    return np.concatenate([pool, rest]), len(pool)


def grouped(within: Codes, lengths: BarLengths, times: Ints, own: Ints | None) -> Ints:
    """Neighbours share the query's value of `within` and its bar length. -1 has none.

    With one bar length, a group is just a place in `group_names`. `own` are the rows' lengths.
    """
    codes = lengths.codes(times, own)
    return np.where((within < 0) | (codes < 0), -1, within * np.int64(len(lengths.lengths)) + codes)


def _groups(columns: Columns) -> tuple[pl.Series | None, BarLengths | None, Codes | None]:
    within, timeline = columns.within_name, columns.timeline
    names, groups = encode(columns.table.frame[within]) if within else (None, None)
    in_rows = isinstance(columns.spec.horizon, int) and not timeline.bridged
    if not (in_rows or columns.counts_bars):
        return names, None, groups
    own = timeline.continuity.lengths
    lengths = BarLengths.of(own, timeline.ordered_times, columns.cutoff)
    if lengths is None:
        return names, None, groups
    codes = np.zeros(len(own), np.int16) if groups is None else groups
    return names, lengths, grouped(codes, lengths, timeline.times, timeline.by_row(own))


def _distinct(published: dict[str, Ints]) -> list[Ints]:
    """The columns of one join and lag share an array."""
    return list({id(times): times for times in published.values()}.values())


def usable_times(times: Ints, known_at: Ints, embargo: Span | None) -> Ints:
    """When each row's label may first be used."""
    if embargo is not None:
        unknown = known_at == NEVER
        known_at = np.where(unknown, NEVER, shift(np.where(unknown, 0, known_at), embargo))
    return np.maximum(times + 1, known_at)


def _complete(features: pl.DataFrame, labelled: Mask) -> tuple[Mask, dict[str, int]]:
    """The labelled rows that have every feature, and how many lack each."""
    complete, missing = labelled.copy(), {}
    for column in features:
        if column.has_nulls():
            absent = column.is_null().to_numpy() & labelled
            complete &= ~absent
            if count := int(np.count_nonzero(absent)):
                missing[column.name] = count
    return complete, missing


def _refuse_to_drop_most(missing: dict[str, int], kept: int, labelled: int, flaws: Flaws) -> None:
    if 2 * kept >= labelled:
        return
    worst = sorted(missing.items(), key=lambda item: -item[1])[:20]
    counts = ", ".join(f"{quoted(name)} in {count}" for name, count in worst)
    raise InvalidInputError(
        f"Missing features would leave out {labelled - kept} of {labelled} labelled rows "
        f"({counts}); leave those out of `features`, or set `missing` to 'median' or 'drop'."
        + "".join(f" {note}" for note in flaws.notes())
    )


def _ascending(values: Ints) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def _stack(features: pl.DataFrame, rows: Ints) -> Floats:
    """The matrix of those rows, with NaN for null."""
    out, size = np.empty((len(rows), features.width)), max(1024, _STACKED_CELLS // features.width)

    def fill(start: int) -> None:
        chosen = rows[start : start + size]
        in_order = (np.diff(chosen) == 1).all()
        block = features.slice(int(chosen[0]), len(chosen)) if in_order else features[chosen]
        out[start : start + size] = block.to_numpy()

    threads.run(fill, range(0, len(rows), size))
    return out

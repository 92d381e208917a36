"""Point-in-time joins: each row takes other tables' values as they were known at its time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Ints
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.columns import codes_of, encode
from lookalike.features.publication import Stamp, known_from, stamps, times_of
from lookalike.features.vintages import Vintages
from lookalike.specs.joins import Join
from lookalike.specs.times import Span, from_micros
from lookalike.tables import Table
from lookalike.tables.spans import shift
from lookalike.tables.table import find, normalize, resolve

Lag = int | Span


@dataclass(frozen=True, eq=False)
class Joined:
    table: Table  # the same rows, with the joined columns that are used, already lagged
    published: dict[str, Ints]  # by joined column and row: since when it was known, or `NEVER`


def join(
    table: Table,
    joins: Sequence[Join],
    tables: Mapping[str, Table],
    used: Sequence[str],
    lags: Mapping[str, Lag],
    dataset: Table | None = None,
) -> Joined:
    """Adds those `used` columns that are not the table's own. Names are as the user wrote them.

    If the rows are queries, `dataset` is the table that they are asked of, and tells what their
    times name. A join that leaves rows empty is then no error.
    """
    sources = [_Source(spec, _table_of(spec, tables), table, dataset or table) for spec in joins]
    wanted = _wanted(dataset or table, sources, used)
    by_name = {find(name, list(wanted)): lag for name, lag in lags.items()}
    groups: dict[tuple[_Source, Lag], list[str]] = {}
    for name, source in wanted.items():
        groups.setdefault((source, by_name.get(name, 0)), []).append(name)
    if dataset is None:
        for source in dict.fromkeys(wanted.values()):
            source.check()
    frame, columns = table.frame, list(table.columns)
    published: dict[str, Ints] = {}
    for (source, lag), names in groups.items():
        rows, known = source.match(lag)
        infos = [source.table.column(source.names[name]) for name in names]
        taken = _gathered(source.table.frame[[info.name for info in infos]], rows)
        taken.columns = names
        frame = frame.hstack(taken)
        columns += [
            info.model_copy(update={"name": name, "is_period": False})
            for info, name in zip(infos, names, strict=True)
        ]
        published |= dict.fromkeys(names, known)
    return Joined(replace(table, columns=tuple(columns)).with_frame(frame), published)


def joined_names(spec: Join, table: Table) -> dict[str, str]:
    """The columns that a join offers, under the names that features give them."""
    names = [name for name in table.frame.columns if name not in (table.time, table.entity)]
    chosen = [resolve(name, names) for name in spec.columns] if spec.columns else names
    return {spec.prefix + name: name for name in chosen}


@dataclass(frozen=True, eq=False)
class _Source:
    """One joined table, beside the rows that it is joined to."""

    spec: Join
    table: Table
    left: Table
    dataset: Table

    def __post_init__(self) -> None:
        name = quoted(self.spec.dataset)
        if self.left.time is None or self.table.time is None:
            side = "the dataset" if self.left.time is None else name
            raise InvalidInputError(
                f"Joining {name} needs the time of every row, but {side} has no time column; "
                "name one with `time` when you load it."
            )
        if self.table.entity and not self.left.entity:
            raise InvalidInputError(
                f"{name} has a row for each {quoted(self.table.entity)}, but the dataset has no "
                "entity to match; load the dataset with `entity`, or join a table of one series."
            )

    @cached_property
    def names(self) -> dict[str, str]:
        return joined_names(self.spec, self.table)

    def match(self, lag: Lag) -> tuple[Ints, Ints]:
        """For each row, the joined table's row or -1, and since when that was known."""
        times = times_of(self.left)
        current = self._current if isinstance(lag, int) else self._at(shift(times, lag, -1))
        rows, known = [], []
        for vintages in self._vintages.values():
            releases = vintages.lagged(lag if isinstance(lag, int) else 0)
            rows.append(np.where(releases < 0, -1, vintages.rows[releases]))
            known.append(np.where(releases < 0, NEVER, vintages.known[releases]))
        return np.concatenate([*rows, [-1]])[current], np.concatenate([*known, [NEVER]])[current]

    def check(self) -> None:
        name, times = quoted(self.spec.dataset), times_of(self.left)
        if self.table.entity and self.left.entity and self._entities[0].max() < 0:
            ours, theirs = _first_entities(self.left), _first_entities(self.table)
            raise InvalidInputError(
                f"No entity of {name} is in the dataset: it has {theirs}, and the dataset "
                f"{ours}; spell them alike."
            )
        first = min(vintages.known.min() for vintages in self._vintages.values())
        due, filled = np.count_nonzero(times >= first), np.count_nonzero(self._current >= 0)
        if filled and (2 * filled >= due or self.spec.max_age is not None):
            return
        absent = np.count_nonzero(self._entities[0] < 0)
        raise InvalidInputError(
            f"Joining {name} leaves {len(times) - filled:,} of {len(times):,} rows empty: it runs "
            f"from {_dates(self.table)}, and the dataset from {_dates(self.left)}"
            + (f", and it lacks the entities of {absent:,} rows" if absent else "")
            + ". Check its times and entities, or give the join a `max_age` to say how long a "
            "value holds."
        )

    @cached_property
    def _entities(self) -> tuple[Codes, Codes]:
        """Of the rows, where -1 is one that the joined table lacks, and of that table."""
        if not (self.table.entity and self.left.entity):
            return np.zeros(len(self.left.frame), np.int16), np.zeros(
                len(self.table.frame), np.int16
            )
        names, codes = encode(self.table.frame[self.table.entity])
        return codes_of(self.left.frame[self.left.entity], names), codes

    @cached_property
    def _stamps(self) -> Codes:
        return stamps(times_of(self.left), self.dataset)

    @cached_property
    def _vintages(self) -> dict[Stamp, Vintages]:
        """For each kind of time among the rows; mostly there is one."""
        zone = self.dataset.column(str(self.dataset.time)).local_zone
        return {
            stamp: Vintages.of(
                self.table,
                self._entities[1],
                known_from(self.table, self.spec.delay, stamp, zone),
                self.spec.max_age,
            )
            for stamp in Stamp
            if (self._stamps == stamp).any()
        }

    @cached_property
    def _current(self) -> Ints:
        return self._at(times_of(self.left))

    def _at(self, times: Ints) -> Ints:
        """Each row's release at its time, numbered through all of `_vintages`, or -1."""
        entities = self._entities[0]
        if len(self._vintages) == 1:
            return next(iter(self._vintages.values())).current(times, entities)
        current = np.empty(len(times), np.int64)
        for number, (stamp, vintages) in enumerate(self._vintages.items()):
            rows = self._stamps == stamp
            found = vintages.current(times[rows], entities[rows])
            current[rows] = np.where(found < 0, -1, found + number * len(vintages.rows))
        return current


def _gathered(frame: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    """Those rows, with nulls for -1. Masking afterwards is four times as fast as a null index."""
    taken = frame.rechunk()[pl.Series(np.maximum(rows, 0).astype(np.uint32))]
    return taken.select(pl.when(pl.lit(pl.Series(rows >= 0))).then(pl.all()).name.keep())


def _first_entities(table: Table) -> str:
    return listed(table.frame[str(table.entity)].unique().sort().head(3).to_list())


def _dates(table: Table) -> str:
    times = times_of(table)
    return " to ".join(f"{from_micros(time):%Y-%m-%d}" for time in (times.min(), times.max()))


def _table_of(spec: Join, tables: Mapping[str, Table]) -> Table:
    if spec.dataset not in tables:
        given = f"the tables to join are {listed(list(tables))}" if tables else "give it as well"
        raise InvalidInputError(f"There is no table {quoted(spec.dataset)} to join; {given}.")
    return tables[spec.dataset]


def _wanted(own: Table, sources: Sequence[_Source], used: Sequence[str]) -> dict[str, _Source]:
    """The joined columns among those used, each with the one table that has it."""
    offers: dict[str, list[tuple[str, _Source | None]]] = {}
    for source in (None, *sources):
        for name in source.names if source else own.frame.columns:
            offers.setdefault(normalize(name), []).append((name, source))
    wanted = {}
    for name in used:
        alike = offers.get(normalize(name), [])
        found = [offer for offer in alike if offer[0] == name] or alike
        if len({source for _, source in found}) > 1:
            holders = [quoted(s.spec.dataset) if s else "the dataset" for _, s in found]
            raise InvalidInputError(
                f"{quoted(name)} is a column of {' and of '.join(holders)}; give a join a `prefix` "
                "to tell them apart, or `columns` that leave it out."
            )
        if len(found) != 1:
            resolve(name, [offer[0] for some in offers.values() for offer in some])
        if source := found[0][1]:
            wanted[found[0][0]] = source
    return wanted

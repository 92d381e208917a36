"""The frames and files that `fit` joins. A server finds them by name among its datasets."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from lookalike import frames
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.local.base import read_rows
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.joins import Join
from lookalike.specs.models import ModelSpec
from lookalike.specs.peers import PeerSpec
from lookalike.specs.validation import parse, unknown
from lookalike.tables import Table

S = TypeVar("S", bound=ModelSpec | PeerSpec)

# A list, or a dict by name. An item is a table or a file, or a dict with that as `data`, beside
# read options and the fields of a join.
JoinedData: TypeAlias = Sequence[Any] | Mapping[str, Any]
Joined: TypeAlias = Mapping[str, Table]

_FIELDS = ["data", *Join.model_fields, *ReadOptions.model_fields]


def add(spec: S, joined: Joined, given: JoinedData | None) -> tuple[S, Joined]:
    """The spec with a join for each item, and the tables by name. An item replaces its namesake."""
    joins, tables = {join.dataset: join for join in spec.joins}, dict(joined)
    for name, item in _by_name(given, list(joins)).items():
        options = {key: value for key, value in item.items() if key in ReadOptions.model_fields}
        fields = {key: value for key, value in item.items() if key in Join.model_fields}
        declared = joins[name].model_dump(exclude_unset=True) if name in joins else {}
        try:
            joins[name] = parse(Join, {**declared, **frames.plain(fields), "dataset": name})
            taken = [one.removeprefix(joins[name].prefix) for one in spec.features or ()]
            # A file with a column per ticker, and no feature's name, becomes one named as the join.
            tables[name] = _read(item["data"], options, [name, *taken])
        except InvalidInputError as error:
            raise InvalidInputError(f"In the join {quoted(name)}: {error}") from None
    if given is not None:
        fields = {name: getattr(spec, name) for name in spec.model_fields_set}
        spec = parse(type(spec), fields | {"joins": list(joins.values())})
    check(spec, tables)
    return spec, tables


def check(spec: ModelSpec | PeerSpec, joined: Joined) -> None:
    if absent := [join.dataset for join in spec.joins if join.dataset not in joined]:
        raise InvalidInputError(
            f"The spec joins {listed(absent)}, but has no such table; give it to fit, as in "
            f"joins={{{quoted(absent[0])}: frame}}."
        )


def _read(data: Any, options: dict[str, Any], uses: list[str]) -> Table:
    chosen = parse(ReadOptions, frames.with_index_keys(data, options))
    return read_rows(data, chosen, find_keys=True, uses=uses)


def _by_name(given: JoinedData | None, declared: list[str]) -> dict[str, Mapping[str, Any]]:
    """An item with no name takes that of the spec's join in its place, or else its file's."""
    if isinstance(given, Mapping) and "data" not in given:
        return {name: _item(item) for name, item in given.items()}
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    named: dict[str, Mapping[str, Any]] = {}
    for place, item in enumerate(map(_item, items)):
        data = item["data"]
        own = Path(data).stem if isinstance(data, str | os.PathLike) else f"join_{place + 1}"
        usual = own if own in declared or place >= len(declared) else declared[place]
        if (name := item.get("dataset", usual)) in named:
            raise InvalidInputError(f"Two joins are named {quoted(name)}; give one dataset=NAME.")
        named[name] = item
    return named


def _item(item: Any) -> Mapping[str, Any]:
    if not (isinstance(item, Mapping) and "data" in item):
        return {"data": item}
    if strange := [name for name in item if name not in _FIELDS]:
        raise InvalidInputError(unknown("option of a join", strange[0], _FIELDS))
    return item

"""The text of a flag to the value that a spec takes. Other text is left for the spec to explain."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lookalike.errors import InvalidInputError, quoted
from lookalike.tables.table import split_list


def typed(flags: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _READERS[name](value) if name in _READERS and isinstance(value, str) else value
        for name, value in flags.items()
    }


def pair(item: str, flag: str, example: str) -> tuple[str, str]:
    name, sign, value = item.partition("=")
    if not sign:
        raise InvalidInputError(f"{flag} {quoted(item)} has no '='; write it as in {example}.")
    return name.strip(), value.strip()


def whole(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text


def _horizons(text: str) -> list[int | str]:
    return [*map(whole, split_list(text))]


def _lags(text: str) -> dict[str, int | str]:
    pairs = (pair(item, "--lags", "infl=1") for item in split_list(text))
    return {name: whole(rows) for name, rows in pairs}


def _weights(text: str) -> dict[str, str] | list[str]:
    items = split_list(text)
    return dict(pair(item, "--feature-weights", "pb=2") for item in items) if "=" in text else items


def _join(text: str) -> dict[str, Any]:
    """A comma starts an option only before `name=`, so a path or a list may hold one."""
    path, *options = re.split(r",\s*(?=[\w-]+=)", text)
    pairs = (pair(option, "--join", "delay=1d") for option in options)
    fields: dict[str, Any] = {name.replace("-", "_"): value for name, value in pairs}
    if "columns" in fields:
        fields["columns"] = split_list(fields["columns"])
    return fields | {"data": Path(path)}


def joins(texts: list[str] | None) -> list[dict[str, Any]] | None:
    return [*map(_join, texts)] if texts else None


_READERS: dict[str, Callable[[str], Any]] = {
    "horizon": _horizons,
    "target": split_list,
    "features": split_list,
    "entities": split_list,
    "quantiles": split_list,
    "lags": _lags,
    "feature_weights": _weights,
    "matrix": lambda text: [split_list(row) for row in text.split(";")],
}

"""The text of a flag to the value that a spec takes."""

from typing import Any

from lookalike.errors import InvalidInputError, quoted
from lookalike.tables.table import split_list


def typed(fields: dict[str, Any]) -> dict[str, Any]:
    """With `horizon` and `lags` as the specs take them."""
    changed = dict(fields)
    if "horizon" in fields:
        changed["horizon"] = whole(fields["horizon"])
    if "lags" in fields:
        pairs = (pair(item, "--lags", "infl=1") for item in split_list(fields["lags"]))
        changed["lags"] = {name: whole(rows) for name, rows in pairs}
    return changed


def pair(item: str, flag: str, example: str) -> tuple[str, str]:
    name, sign, value = item.partition("=")
    if not sign:
        raise InvalidInputError(f"{flag} {quoted(item)} has no '='; write it as in {example}.")
    return name.strip(), value.strip()


def whole(text: str) -> int | str:
    """Any other text is left for the spec to explain."""
    try:
        return int(text)
    except ValueError:
        return text

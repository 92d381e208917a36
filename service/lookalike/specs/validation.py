"""Pydantic's findings as one sentence each, the same in process and over HTTP."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import groupby
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from lookalike.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

# For requests. They stop at the first bad item: each finding takes over a kilobyte, so a megabyte
# of bad items would cost gigabytes.
ListOf = Annotated[list[T], Field(fail_fast=True)]
DictOf = Annotated[dict[str, T], Field(fail_fast=True)]

_MAX_SHOWN = 5

REQUEST = "request"  # the context of validation for what a user sent, as against what is stored


def parse(model: type[M], fields: Mapping[str, Any] | bytes) -> M:
    """Validate keywords, or a JSON document."""
    given = _load(fields) if isinstance(fields, bytes) else fields
    for name in given:
        if name not in model.model_fields:
            raise InvalidInputError(unknown("field", name, list(model.model_fields)))
    try:
        return model.model_validate(given, context=REQUEST)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(), given)) from None


def _load(document: bytes) -> dict[str, Any]:
    try:
        loaded = from_json(document)
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON ({error}); correct it.") from None
    if not isinstance(loaded, dict):
        raise InvalidInputError("The body must be a JSON object; put its fields in braces.")
    return loaded


def explain(findings: Sequence[Mapping[str, Any]], given: Mapping[str, Any]) -> str:
    """`given` is what was validated."""
    by_field = groupby(findings, key=lambda finding: tuple(finding["loc"][:1]))
    meant = [finding for _, some in by_field for finding in _of_the_type_meant(list(some), given)]
    return " ".join(dict.fromkeys(_sentence(finding, given) for finding in meant[:_MAX_SHOWN]))


def _path(finding: Mapping[str, Any], given: Any) -> list[str | int]:
    """A finding's place in the input. Pydantic's `loc` also names the types of a union."""
    path: list[str | int] = []
    for depth, part in enumerate(finding["loc"], 1):
        if isinstance(given, Mapping) and part in given:
            given = given[part]
        elif isinstance(part, int):
            given = given[part] if isinstance(given, list | tuple) else None
        elif depth > 1 and not (finding["type"] == "missing" and depth == len(finding["loc"])):
            continue
        path.append(part)
    return path


def _of_the_type_meant(
    findings: list[Mapping[str, Any]], given: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    """A value fails once for each type that its field takes; keep the types it came nearest to."""
    if len(_path(findings[0], given)) == len(findings[0]["loc"]):
        return findings
    nearest = max(map(_nearness, findings))
    return [finding for finding in findings if _nearness(finding) == nearest]


def _nearness(finding: Mapping[str, Any]) -> tuple[int, bool, bool]:
    # Times and spans read anything as text, so their `value_error` says less than a broken bound.
    kind = finding["type"]
    fits = not kind.endswith("_type") and kind != "literal_error"
    return len(finding["loc"]), fits, kind != "value_error"


def unknown(what: str, name: str, known: Sequence[str]) -> str:
    """A sentence about a name that is not among `known`."""
    if close := get_close_matches(name[:80], known, n=1):
        advice = f"did you mean {close[0]!r}?"
    else:
        advice = f"remove it, or use one of {', '.join(known)}." if known else "remove it."
    return f"There is no {what} {name[:60]!r}; {advice}"


def _sentence(finding: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    place = ".".join(map(str, _path(finding, given)))
    cause = finding.get("ctx", {}).get("error")
    if finding["type"] == "extra_forbidden":
        return unknown("field", place, ())
    if finding["type"] == "missing":
        return f"{place!r} is required; add it."
    if isinstance(cause, Exception):
        return f"{place[:80]}: {cause}" if place else str(cause)
    value = finding["input"]
    seen = f", not {repr(value)[:60]}" if isinstance(value, str | int | float | None) else ""
    return f"{place[:80]}: {finding['msg']}{seen}."

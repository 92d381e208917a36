"""Pydantic's findings as one sentence each, the same in process and over HTTP."""

import functools
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationError
from pydantic_core import from_json

from lookalike.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)

_MAX_SHOWN = 5
_CHOICE = "\0"  # stands in a finding's place for one of a field's types, in lieu of pydantic's name


def parse(model: type[M], fields: Mapping[str, Any] | bytes) -> M:
    """Validate keywords, or a JSON document."""
    given = _load(fields) if isinstance(fields, bytes) else fields
    for name in given:
        if name not in model.model_fields:
            raise InvalidInputError(unknown("field", name, list(model.model_fields)))
    try:
        checked = _impatient(model).model_validate(given)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors())) from None
    return model.model_construct(checked.model_fields_set, **vars(checked))


def _load(document: bytes) -> dict[str, Any]:
    try:
        loaded = from_json(document)
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON ({error}); correct it.") from None
    if not isinstance(loaded, dict):
        raise InvalidInputError("The body must be a JSON object; put its fields in braces.")
    return loaded


@functools.cache
def _impatient(model: type[BaseModel]) -> type[BaseModel]:
    """The model, stopping at a list's first bad item.

    Listing them all takes over a kilobyte each, so a megabyte of them would cost gigabytes.
    """

    class Impatient(model):  # type: ignore[valid-type, misc]
        @classmethod
        def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
            return _terse(handler(source))

    return Impatient


def _terse(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_terse(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _terse(part) for key, part in schema.items()}
    if schema.get("type") in ("list", "dict"):
        copy["fail_fast"] = True
    if schema.get("type") == "union":
        copy["choices"] = [(choice, _CHOICE) for choice in copy["choices"]]
    return copy


def explain(findings: Sequence[Mapping[str, Any]]) -> str:
    by_field = groupby(findings, key=lambda finding: tuple(finding["loc"][:1]))
    meant = [finding for _, some in by_field for finding in _of_the_type_meant(list(some))]
    return " ".join(dict.fromkeys(map(_sentence, meant[:_MAX_SHOWN])))


def _of_the_type_meant(findings: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """A value fails once for each type that its field takes; keep the types it came nearest to."""
    if _CHOICE not in findings[0]["loc"]:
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


def _sentence(finding: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in finding["loc"] if part != _CHOICE)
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

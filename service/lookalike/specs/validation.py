"""Pydantic's findings as one sentence each, the same in process and over HTTP."""

import functools
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationError
from pydantic_core import from_json

from lookalike.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)

_MOST_SHOWN = 5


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
            return _fail_fast(handler(source))

    return Impatient


def _fail_fast(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_fail_fast(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    stop = {"fail_fast": True} if schema.get("type") in ("list", "dict") else {}
    return {key: _fail_fast(part) for key, part in schema.items()} | stop


def explain(findings: Sequence[Mapping[str, Any]]) -> str:
    sentences = dict.fromkeys(_sentence(found) for found in findings[:_MOST_SHOWN])
    return " ".join(sentences)


def unknown(what: str, name: str, known: Sequence[str]) -> str:
    """A sentence about a name that is not among `known`."""
    if close := get_close_matches(name[:80], known, n=1):
        advice = f"did you mean {close[0]!r}?"
    else:
        advice = f"remove it, or use one of {', '.join(known)}." if known else "remove it."
    return f"There is no {what} {name[:60]!r}; {advice}"


def _sentence(finding: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in finding["loc"])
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

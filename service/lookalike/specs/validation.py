"""Pydantic's findings as one sentence each, the same in process and over HTTP."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lookalike.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)

_MOST_SHOWN = 5


def parse(model: type[M], fields: Mapping[str, Any] | bytes) -> M:
    """Validate keywords, or a JSON document."""
    try:
        if isinstance(fields, bytes):
            return model.model_validate_json(fields)
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(), model.model_fields)) from None


def explain(findings: Sequence[Mapping[str, Any]], known: Iterable[str] = ()) -> str:
    sentences = dict.fromkeys(_sentence(found, list(known)) for found in findings[:_MOST_SHOWN])
    return " ".join(sentences)


def unknown(what: str, name: str, known: Sequence[str]) -> str:
    """A sentence about a name that is not among `known`."""
    if close := get_close_matches(name[:80], known, n=1):
        advice = f"did you mean {close[0]!r}?"
    else:
        advice = f"remove it, or use one of {', '.join(known)}." if known else "remove it."
    return f"There is no {what} {name[:60]!r}; {advice}"


def _sentence(finding: Mapping[str, Any], known: Sequence[str]) -> str:
    place = ".".join(str(part) for part in finding["loc"])
    cause = finding.get("ctx", {}).get("error")
    if finding["type"] == "extra_forbidden":
        return unknown("field", place, known if len(finding["loc"]) == 1 else ())
    if finding["type"] == "missing":
        return f"{place!r} is required; add it." if place else "The body is empty; send JSON."
    if finding["type"] == "json_invalid":
        return f"The body is not valid JSON ({cause}); correct it and send it again."
    if isinstance(cause, Exception):
        return f"{place[:80]}: {cause}" if place else str(cause)
    value = finding["input"]
    seen = f", not {repr(value)[:60]}" if isinstance(value, str | int | float | None) else ""
    return f"{place[:80] or 'The body'}: {finding['msg']}{seen}."

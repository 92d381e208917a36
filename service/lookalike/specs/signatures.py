"""A spec's fields where `help` and `inspect.signature` look for a function's keywords."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, get_args, get_origin

from pydantic.fields import FieldInfo

from lookalike.specs.keywords import SPECS

F = TypeVar("F", bound=Callable[..., Any])


def spelled_out(function: F) -> F:
    """List the keywords behind `**name: Unpack[...]`, with their defaults and meanings."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    if get_origin(rest.annotation) is not Unpack:
        return function
    [keywords] = get_args(rest.annotation)
    fields, types = SPECS[keywords].model_fields, keywords.__annotations__
    listed = [
        _parameter(name, fields[name], kind) for name, kind in types.items() if name in fields
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *listed])
    meanings = [_meaning(one.name, fields[one.name]) for one in listed]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *meanings])
    return function


def _parameter(name: str, field: FieldInfo, kind: object) -> inspect.Parameter:
    default = ... if field.is_required() else field.default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _meaning(name: str, field: FieldInfo) -> str:
    return f"{name}: {field.description}" if field.description else name

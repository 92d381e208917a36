"""The rules that every route keeps, so that a new route has them without asking."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from lookalike.errors import ForbiddenError, InvalidInputError
from lookalike.server.guard import MAY_WRITE
from lookalike.server.lifetime import WRITES
from lookalike.specs.validation import unknown

# For `openapi_extra`: this route changes nothing, though it is not a GET.
READ_ONLY = {"x-read-only": True}


def new_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        generate_unique_id_function=lambda route: route.name,
    )


class _Route(APIRoute):
    """Refuses a write by the read-only key, and query parameters that it does not know."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        extra = self.openapi_extra or {}
        writes = self.methods != {"GET"} and not READ_ONLY.items() <= extra.items()
        known = self._declared() + [parameter["name"] for parameter in extra.get("parameters", [])]

        async def checked(request: Request) -> Response:
            if writes and not request.scope[MAY_WRITE]:
                raise ForbiddenError("This API key may only read and predict; use the main key.")
            if writes:
                request.scope[WRITES] = True
            if request.scope["query_string"]:
                _check_parameters(request, known)
            return await handle(request)

        return checked

    def _declared(self) -> list[str]:
        names = []
        for field in self.dependant.query_params:
            kind = field.field_info.annotation
            is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
            names += list(kind.model_fields) if kind and is_model else [field.alias]
        return names


def _check_parameters(request: Request, known: list[str]) -> None:
    for name in request.query_params:
        if name not in known:
            raise InvalidInputError(unknown("query parameter", name, known))
        if len(request.query_params.getlist(name)) > 1:
            raise InvalidInputError(f"The query parameter {name!r} is repeated; give it once.")

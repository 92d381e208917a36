"""One stored state beside its neighbours."""

from typing import Annotated

from fastapi import Query, Request

from lookalike.forecast.analogues import analogues as find_analogues
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.analogues import Analogues, AnaloguesRequest

router = new_router("/v1/models/{name}", "predictions")


@router.get("/analogues")
def analogues(
    request: Request, name: str, asked: Annotated[AnaloguesRequest, Query()]
) -> Analogues:
    """A stored state's forecast, with its own and its neighbours' features and price paths."""
    service = service_of(request)
    version = service.store.models.version(name, asked.version)
    return find_analogues(service.store.models.fitted(version), asked, version.info.version)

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
    models = service_of(request).store.models
    version = models.version(name, asked.version)
    fitted = models.fitted(version)
    current = None if asked.version else models.current(version, fitted)
    return find_analogues(fitted, asked, version.info.version, current)

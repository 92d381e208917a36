"""Models and their versions."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from lookalike.server import bodies, openapi
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.models import ModelSpec, RefitRequest
from lookalike.specs.replies import ModelInfo

router = new_router("/v1/models", "models")


@router.get("")
def list_models(request: Request) -> list[ModelInfo]:
    """The newest version of each model."""
    return service_of(request).store.models.all()


@router.put("/{name}", openapi_extra=openapi.json_body(ModelSpec))
async def fit(request: Request, name: str) -> ModelInfo:
    """Fit a spec on its dataset's newest revision, as the model's first or next version."""
    spec = await bodies.read_spec(request, ModelSpec)
    return await run_in_threadpool(service_of(request).store.models.fit, name, spec)


@router.post("/{name}/refit", openapi_extra=openapi.json_body(RefitRequest, required=False))
async def refit(request: Request, name: str) -> ModelInfo:
    """Make a new version on the newest revision. Predictions go on, and switch at once."""
    changes = await bodies.read_spec(request, RefitRequest)
    return await run_in_threadpool(service_of(request).store.models.refit, name, changes)


@router.get("/{name}")
def get_model(request: Request, name: str) -> ModelInfo:
    """The newest version."""
    return service_of(request).store.models.version(name).info


@router.delete("/{name}", status_code=204)
def delete_model(request: Request, name: str) -> None:
    service_of(request).store.models.delete(name)


@router.get("/{name}/versions")
def list_versions(request: Request, name: str) -> list[ModelInfo]:
    """Oldest first."""
    return service_of(request).store.models.versions(name)


@router.delete("/{name}/versions", status_code=204)
def prune(request: Request, name: str, keep: Annotated[int, Query(ge=1)]) -> None:
    """Delete all but the newest `keep` versions."""
    service_of(request).store.models.prune(name, keep)


@router.get("/{name}/versions/{version}")
def get_version(request: Request, name: str, version: int) -> ModelInfo:
    return service_of(request).store.models.version(name, version).info


@router.delete("/{name}/versions/{version}", status_code=204)
def delete_version(request: Request, name: str, version: int) -> None:
    """If it was the newest, the one before it serves again; if the only one, the model goes."""
    service_of(request).store.models.delete(name, version)

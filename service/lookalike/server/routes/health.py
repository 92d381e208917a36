"""Whether the server is up and its data sound, and where it searches."""

from fastapi import Request

import lookalike
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.replies import Health

router = new_router("", "health")


@router.get("/health")
async def health(request: Request) -> Health:
    """Needs no key. A full disk or damaged rows make it `degraded`, which still gives a 200."""
    service = service_of(request)
    status, problems = service.backend.status(), service.store.problems()
    return Health(
        status="degraded" if problems else "ok",
        problems=tuple(problems),
        version=lookalike.__version__,
        engine=status.engine,
        device=status.device,
        reason=status.reason,
    )

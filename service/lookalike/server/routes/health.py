"""Whether the server is up, and where it searches."""

from fastapi import Request

import lookalike
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.replies import Health

router = new_router("", "health")


@router.get("/health")
async def health(request: Request) -> Health:
    """Needs no key."""
    status = service_of(request).backend.status()
    return Health(
        version=lookalike.__version__,
        engine=status.engine,
        device=status.device,
        reason=status.reason,
    )

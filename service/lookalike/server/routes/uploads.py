"""A large body, sent in pieces."""

from typing import Annotated

from fastapi import Query, Request

from lookalike.server import bodies, openapi
from lookalike.server.routing import new_router
from lookalike.server.service import service_of
from lookalike.specs.names import check_name
from lookalike.specs.requests import Piece

router = new_router("/v1/uploads", "datasets")


@router.put("/{upload}", status_code=204, openapi_extra=openapi.BYTES_BODY)
async def send_piece(request: Request, upload: str, piece: Annotated[Piece, Query()]) -> None:
    """Add bytes to an upload. You choose its id, and give that to a write as `upload`."""
    await service_of(request).uploads.add(
        check_name(upload), piece, await bodies.read_file(request)
    )

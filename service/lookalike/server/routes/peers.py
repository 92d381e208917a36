"""Fundamental peers at a date."""

from fastapi import Request, Response

from lookalike import peers, tables
from lookalike.server import bodies, openapi
from lookalike.server.routing import READ_ONLY, new_router
from lookalike.server.service import Service, service_of
from lookalike.specs.peers import PeersReply, PeersRequest

router = new_router("/v1/datasets/{name}", "peers")


@router.post(
    "/peers",
    name="peers",
    responses={200: {"model": PeersReply}},
    openapi_extra=READ_ONLY | openapi.json_body(PeersRequest),
)
async def find_peers(request: Request, name: str) -> Response:
    """Each entity's nearest in one cross-section, and the estimates that they give."""
    service, asked = service_of(request), await bodies.read_spec(request, PeersRequest)
    return await service.build(lambda: _answer(service, name, asked))


def _answer(service: Service, name: str, asked: PeersRequest) -> Response:
    answer = peers.at(service.store.datasets.newest(name), asked, service.backend)
    return Response(answer.json(), media_type=tables.JSON)

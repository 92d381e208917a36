"""Fundamental peers at a date."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from lookalike import peers, tables
from lookalike.peers.answers import PeerAnswer
from lookalike.runtime import memory
from lookalike.server import bodies, limits, openapi, streaming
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
    answer = await run_in_threadpool(_answer, service, name, asked)
    return await streaming.reply(service, _encoded(answer), tables.JSON)


def _answer(service: Service, name: str, asked: PeersRequest) -> PeerAnswer:
    with service.store.datasets.inputs(name, asked.joins) as (inputs, _):
        table, joined = service.store.datasets.load(inputs)
    with memory.reserved("the panel", limits.peers_bytes(table, asked, whole=False)):
        return peers.at(table, asked, service.backend, joined)


def _encoded(answer: PeerAnswer) -> streaming.Chunks:
    yield answer.summary.model_dump_json().removesuffix("}").encode() + b',"results":'
    yield from streaming.table(streaming.slices(answer.frame), tables.JSON)
    yield b',"covariance":'
    yield from [b"null"] if answer.covariance is None else streaming.matrix(answer.covariance)
    yield b"}"

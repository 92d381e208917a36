"""Request bodies, read against their limits, and replies in the format that was asked for."""

import asyncio
import functools
import io
import re
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel

from lookalike import tables
from lookalike.errors import InvalidInputError, StalledError, TooLargeError
from lookalike.runtime import memory
from lookalike.server.service import service_of
from lookalike.specs.validation import parse

M = TypeVar("M", bound=BaseModel)

_MAX_SPEC_BYTES = 4 * 2**20  # bytes; room for a matrix of 400 features
_PROGRESS_BYTES = 2**16  # a body has stalled if less than this comes in `stall_seconds`
_RESERVED_AT_ONCE = 2**22
_BODY = "the body"
_QUALITY = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")


async def read_file(request: Request) -> bytes:
    limit = service_of(request).settings.max_body_bytes
    return await _read(request, limit, "send it in pieces, or raise LOOKALIKE_MAX_BODY_BYTES")


async def read_upload(request: Request, upload: str | None) -> bytes:
    """The request's own body or, if it names one, a body that was sent in pieces."""
    if upload is None:
        return await read_file(request)
    await _read(request, 0, "send either a body or `upload`")
    service = service_of(request)
    memory.reserve(_BODY, service.uploads.size(upload))
    return await service.uploads.take(upload)


async def read_json(request: Request) -> bytes:
    """A JSON request, unparsed. No body at all is an empty object."""
    settings = service_of(request).settings
    if settings.max_body_bytes <= settings.max_json_bytes:
        return await read_file(request) or b"{}"
    remedy = "send queries as Arrow or Parquet, or raise LOOKALIKE_MAX_JSON_BYTES"
    return await _read(request, settings.max_json_bytes, remedy) or b"{}"


async def read_spec(request: Request, model: type[M]) -> M:
    body = await read_json(request)
    if len(body) > _MAX_SPEC_BYTES:
        raise TooLargeError(f"A spec may have {_MAX_SPEC_BYTES:,} bytes; use fewer features.")
    return parse(model, body)


async def _read(request: Request, limit: int, remedy: str) -> bytes:
    if (announced := int(request.headers.get("content-length", 0))) <= limit:
        with memory.reserved(_BODY, announced):
            pass  # held only as it arrives, so that a client cannot hold memory by promising it
        if len(body := await _receive(request, limit)) <= limit:
            return body
    raise TooLargeError(f"The body is over the limit of {limit:,} bytes; {remedy}.")


async def _receive(request: Request, limit: int) -> bytes:
    """It stops once it has more than `limit`."""
    body, due, seconds = io.BytesIO(), _PROGRESS_BYTES, service_of(request).settings.stall_seconds
    try:
        async with asyncio.timeout(seconds) as deadline:
            async for chunk in request.stream():
                body.write(chunk)
                if (size := body.tell()) > limit:
                    break
                if size >= due:
                    due = size + _PROGRESS_BYTES
                    deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                    memory.reserve(_BODY, size + -size % _RESERVED_AT_ONCE)
    except TimeoutError:
        raise StalledError(
            f"The body stalled for {seconds:g} seconds; send it again, or raise "
            "LOOKALIKE_STALL_SECONDS."
        ) from None
    return body.getvalue()


def content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def accepted(request: Request) -> str:
    """The table format that the Accept header likes best; JSON if it does not mind."""
    return _negotiate(request.headers.get("accept") or "*/*")


@functools.lru_cache(maxsize=32)
def _negotiate(accept: str) -> str:
    offers = []
    for part in accept.lower().split(","):
        wanted = part.partition(";")[0].strip()
        quality = float(found[1]) if (found := _QUALITY.search(part)) else 1.0
        for media_type in tables.MEDIA_TYPES:
            if quality and wanted in (media_type, media_type.partition("/")[0] + "/*", "*/*"):
                offers.append(((quality, wanted == media_type), media_type))
    if not offers:
        raise InvalidInputError(
            f"No reply can be written as {accept[:80]!r}; accept {', '.join(tables.MEDIA_TYPES)}."
        )
    return max(offers, key=lambda offer: offer[0])[1]

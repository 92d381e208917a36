"""Request bodies, read against their limits, and replies in the format that was asked for."""

import functools
import io
import re
from collections.abc import Mapping
from typing import TypeVar

import polars as pl
from fastapi import Request, Response
from pydantic import BaseModel

from lookalike import tables
from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.server.service import service_of
from lookalike.specs.validation import parse

M = TypeVar("M", bound=BaseModel)

_MAX_SPEC_BYTES = 4 * 2**20  # bytes; room for a matrix of 400 features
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
    service.budget.claim(request.scope, service.uploads.size(upload))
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
    body, budget = io.BytesIO(), service_of(request).budget
    if (announced := int(request.headers.get("content-length", 0))) <= limit:
        budget.check(request.scope, announced)
        async for chunk in request.stream():
            body.write(chunk)
            if body.tell() > limit:
                break
            budget.claim(request.scope, body.tell())
        else:
            return body.getvalue()
    raise TooLargeError(f"The body is over the limit of {limit:,} bytes; {remedy}.")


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


def table_reply(
    frame: pl.DataFrame, media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(tables.write(frame, media_type), headers=headers, media_type=media_type)

"""Replies that are made and sent a chunk at a time, so that none is ever whole in memory."""

import asyncio
import io
import itertools
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import Response
from starlette.types import Receive, Scope, Send

from lookalike import tables
from lookalike.arrays import Floats
from lookalike.runtime import cancellation, memory
from lookalike.server.service import Service

Chunks = Generator[bytes, None, None]

_WHOLE_BYTES = 2**20  # a reply up to this size is sent whole, and a larger one in such parts
_TURN_SECONDS = 0.1
_SLICE_BYTES = 2**23
_EXPANSION = 12  # of a slice, while it is written as text


async def reply(
    service: Service, chunks: Chunks, media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Each chunk takes its turn on the threads for large work. `headers` may fill meanwhile.

    An error in the first megabyte is a reply of its own. A later one breaks off the connection.
    """
    first = b""
    while len(first) < _WHOLE_BYTES:
        more, ended = await service.in_bulk(lambda: _take(chunks))
        first += more
        if ended:
            return Response(first, headers=headers, media_type=media_type)
    return _Streamed(service, first, chunks, media_type, headers)


async def table_reply(service: Service, frame: pl.DataFrame, media_type: str) -> Response:
    return await reply(service, table(slices(frame), media_type), media_type)


def _take(chunks: Chunks) -> tuple[bytes, bool]:
    """A turn's worth of chunks, and whether they were the last."""
    taken, deadline = io.BytesIO(), time.monotonic() + _TURN_SECONDS
    for chunk in chunks:
        taken.write(chunk)
        if taken.tell() >= _WHOLE_BYTES or time.monotonic() > deadline:
            return taken.getvalue(), False
    return taken.getvalue(), True


class _Streamed(Response):
    def __init__(
        self,
        service: Service,
        first: bytes,
        chunks: Chunks,
        media_type: str,
        headers: Mapping[str, str] | None,
    ) -> None:
        self._service, self._first, self._chunks = service, first, chunks
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        content, ended, self._first = self._first, False, b""
        with closing(self._chunks):
            await self._send(send, content)
            while not ended:
                content, ended = await self._service.in_bulk(lambda: _take(self._chunks))
                await self._send(send, content)
        await send({"type": "http.response.body"})

    async def _send(self, send: Send, content: bytes) -> None:
        for start in range(0, len(content), _WHOLE_BYTES):
            cancellation.check()
            part = content[start : start + _WHOLE_BYTES]
            try:
                async with asyncio.timeout(self._service.settings.stall_seconds):
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            except TimeoutError:
                raise cancellation.CancelledError from None


def slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """At least one, each of a few megabytes."""
    row_bytes = frame.estimated_size() / max(1, frame.height) + sum(map(len, frame.columns))
    step = max(1, int(_SLICE_BYTES / max(16, row_bytes)))
    memory.reserve("the reply", int(min(step, frame.height) * row_bytes * _EXPANSION))
    for start in range(0, max(1, frame.height), step):
        yield frame.slice(start, step)


def table(frames: Iterator[pl.DataFrame], media_type: str) -> Chunks:
    """One table, from at least one frame. All have the same columns."""
    first, second = next(frames), next(frames, None)
    if second is None:
        yield tables.write(first, media_type)
        return
    header = len(tables.write(first.clear(), media_type))
    frames = itertools.chain([first, second], frames)
    if media_type == tables.JSON:
        yield from json_list(tables.write(frame, media_type) for frame in frames)
    elif media_type == tables.CSV:
        for number, frame in enumerate(frames):
            yield tables.write(frame, media_type)[header if number else 0 :]
    else:
        yield from _binary(frames, media_type)


def matrix(values: Floats) -> Chunks:
    """A JSON list of rows, with null for NaN."""
    step = max(1, _SLICE_BYTES // max(1, values[:1].nbytes) // 4)
    blocks = (values[start : start + step] for start in range(0, max(1, len(values)), step))
    texts = (tables.write(pl.Series("m", block[None]).to_frame(), tables.JSON) for block in blocks)
    return json_list(text[len('[{"m":') : -len("}]")] for text in texts)


def json_list(lists: Iterable[bytes]) -> Chunks:
    """One JSON list, from at least one. Only a sole one may be empty."""
    for number, items in enumerate(lists):
        yield (b"," if number else b"[") + items[1:-1]
    yield b"]"


class _Outbox(io.BytesIO):
    def empty(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content


def _binary(frames: Iterator[pl.DataFrame], media_type: str) -> Chunks:
    parts = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    part, out = next(parts), _Outbox()
    if media_type == tables.ARROW:
        writer = pa.ipc.new_stream(out, part.schema)
    else:
        writer = pq.ParquetWriter(out, part.schema, compression="zstd", use_dictionary=False)
    with writer:
        while part is not None:
            writer.write_table(part)
            yield out.empty()
            part = next(parts, None)
    yield out.empty()

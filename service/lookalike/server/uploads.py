"""Bodies that arrive in pieces. Until a write takes one whole, it has changed nothing."""

import asyncio
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from lookalike.errors import BusyError, ConflictError, NotFoundError, StorageError, TooLargeError
from lookalike.server.settings import Settings
from lookalike.specs.requests import Piece
from lookalike.store.disk import disk_errors

_IDLE_SECONDS = 300.0
_MAX_UPLOADS = 64  # each is an open file


@dataclass
class _Upload:
    file: IO[bytes]  # it has no name, so a crash leaves nothing behind
    size: int
    received: int = 0
    expiry: asyncio.TimerHandle | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def write(self, offset: int, content: bytes) -> None:
        with disk_errors():
            self.file.seek(offset)
            self.file.write(content)
            self.file.flush()
        self.received = max(self.received, offset + len(content))

    def read(self) -> bytes:
        with disk_errors():
            self.file.seek(0)
            return self.file.read(self.size)


class Uploads:
    """Only the event loop uses it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: dict[str, _Upload] = {}

    async def add(self, upload_id: str, piece: Piece, content: bytes) -> None:
        """A piece may be sent again, but may leave no gap."""
        if piece.offset == 0 and upload_id not in self._open:
            self._open[upload_id] = self._begin(piece.size)
        upload = self._find(upload_id)
        async with upload.lock:
            self._find(upload_id)  # a write may have taken it meanwhile
            fits = piece.offset <= upload.received and piece.offset + len(content) <= upload.size
            if piece.size != upload.size or not fits:
                raise _out_of_step(upload)
            try:
                await asyncio.to_thread(upload.write, piece.offset, content)
            except StorageError:
                self._drop(upload_id)  # or it would keep the disk full
                raise

    def size(self, upload_id: str) -> int:
        return self._find(upload_id).size

    async def take(self, upload_id: str) -> bytes:
        """The whole body, once."""
        upload = self._find(upload_id)
        async with upload.lock:
            self._find(upload_id)
            if upload.received < upload.size:
                raise _out_of_step(upload)
            try:
                return await asyncio.to_thread(upload.read)
            finally:
                self._drop(upload_id)

    def close(self) -> None:
        for upload_id in list(self._open):
            self._drop(upload_id)

    def _begin(self, size: int) -> _Upload:
        settings = self._settings
        if size > settings.max_decoded_bytes:
            raise TooLargeError(
                f"The upload is over the limit of {settings.max_decoded_bytes:,} bytes; append it "
                "in parts, or raise LOOKALIKE_MAX_DECODED_BYTES."
            )
        others = sum(upload.size for upload in self._open.values())
        if len(self._open) >= _MAX_UPLOADS or (
            others and others + size > settings.max_staged_bytes
        ):
            raise BusyError(
                f"{len(self._open)} other uploads of {others:,} bytes are under way; try again "
                "when one has ended, or raise LOOKALIKE_MAX_STAGED_BYTES."
            )
        with disk_errors():
            return _Upload(tempfile.TemporaryFile(dir=settings.data_dir), size)

    def _find(self, upload_id: str) -> _Upload:
        """Also puts off its expiry."""
        upload = self._open.get(upload_id)
        if upload is None:
            raise NotFoundError(
                f"There is no upload {upload_id[:200]!r}: it was used, stood idle for "
                f"{_IDLE_SECONDS:.0f} seconds or met a restart; send it again from offset 0."
            )
        if upload.expiry:
            upload.expiry.cancel()
        upload.expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, upload_id)
        return upload

    def _drop(self, upload_id: str) -> None:
        if upload := self._open.pop(upload_id, None):
            if upload.expiry:
                upload.expiry.cancel()
            with suppress(OSError):  # a full disk refuses the last buffered bytes again
                upload.file.close()


def _out_of_step(upload: _Upload) -> ConflictError:
    return ConflictError(
        f"The upload has {upload.received:,} of its {upload.size:,} bytes; send the rest, from "
        f"offset={upload.received} with size={upload.size}."
    )

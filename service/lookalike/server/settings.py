"""The server's settings. Each is also a `LOOKALIKE_*` variable."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from lookalike.errors import InvalidInputError
from lookalike.specs.backtests import MAX_CANDIDATES
from lookalike.specs.datasets import ReadLimits
from lookalike.specs.models import MAX_LISTED
from lookalike.specs.settings import Compute, usable_memory
from lookalike.specs.validation import explain

_READ = ReadLimits()
_PROGRAM_BYTES = 384 * 2**20


def _sendable(key: SecretStr) -> SecretStr:
    text = key.get_secret_value()
    if not (text and text.isascii() and text.isprintable() and " " not in text):
        raise ValueError("A key is printable ASCII without spaces; choose another.")
    return key


Key = Annotated[SecretStr, AfterValidator(_sendable)]


class Settings(BaseSettings, Compute):
    model_config = SettingsConfigDict(env_prefix="LOOKALIKE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    data_dir: Path = Path("lookalike-data")
    demo: bool = False
    scheduler: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "warning"

    api_key: Key | None = None
    read_key: Key | None = None

    memory_bytes: ByteSize = Field(default_factory=usable_memory)
    stall_seconds: PositiveFloat = 10

    max_body_bytes: ByteSize = ByteSize(4 * 2**30)
    max_json_bytes: ByteSize = ByteSize(64 * 2**20)
    max_decoded_bytes: ByteSize = Field(default=ByteSize(_READ.decoded_bytes), ge=1)
    max_columns: PositiveInt = _READ.columns
    max_json_depth: int = Field(default=_READ.json_depth, ge=2)
    max_staged_bytes: ByteSize = ByteSize(16 * 2**30)
    max_neighbors: PositiveInt = 10**9
    max_listed: int = Field(default=MAX_LISTED, ge=1, le=MAX_LISTED)
    max_candidates: int = Field(default=MAX_CANDIDATES, ge=1, le=MAX_CANDIDATES)
    max_requests: PositiveInt = 256
    max_jobs: PositiveInt = 64

    @property
    def budget_bytes(self) -> int:
        """For requests, jobs and the cache. The rest is for the program, and a margin."""
        return max(self.memory_bytes // 8, self.memory_bytes * 7 // 8 - _PROGRAM_BYTES)

    @property
    def read_limits(self) -> ReadLimits:
        return ReadLimits(
            decoded_bytes=self.max_decoded_bytes,
            columns=self.max_columns,
            json_depth=self.max_json_depth,
        )

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Flags come before variables. An error never repeats a key."""
        try:
            return cls(**flags)
        except ValidationError as error:
            findings = [
                {**found, "loc": [_source(str(found["loc"][0]), flags)]} for found in error.errors()
            ]
            raise InvalidInputError(explain(findings, {})) from None


def _source(setting: str, flags: Mapping[str, Any]) -> str:
    return f"--{setting.replace('_', '-')}" if setting in flags else f"LOOKALIKE_{setting.upper()}"

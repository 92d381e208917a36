"""The API keys, and the rule that a server open to the network always has one."""

import ipaddress
import secrets
from dataclasses import dataclass, field
from hmac import compare_digest
from pathlib import Path

from lookalike.errors import AuthenticationError, StorageError
from lookalike.server.settings import Settings
from lookalike.store.disk import disk_errors, write_durably


@dataclass(frozen=True)
class Keys:
    write: bytes = field(repr=False)
    read: bytes | None = field(repr=False)
    file: Path | None  # where the write key is kept, if the server made it

    def may_write(self, authorization: bytes) -> bool:
        """Whether the header holds the write key or only the read key; any other is an error."""
        scheme, _, given = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise AuthenticationError(
                "This server needs an API key; send 'Authorization: Bearer KEY', or give the "
                "client api_key or LOOKALIKE_API_KEY."
            )
        if compare_digest(given.strip(), self.write):
            return True
        if self.read and compare_digest(given.strip(), self.read):
            return False
        raise AuthenticationError("The API key is wrong; send the key that the server was given.")


def load(settings: Settings) -> Keys | None:
    """None only for a server on loopback that was given no key of either kind."""
    read = settings.read_key.get_secret_value().encode() if settings.read_key else None
    if settings.api_key:
        return Keys(settings.api_key.get_secret_value().encode(), read, None)
    if is_loopback(settings.host) and not read:
        return None
    file = settings.data_dir / "api-key"
    with disk_errors():
        if not file.exists():
            write_durably(file, secrets.token_urlsafe(32).encode() + b"\n")
        key = file.read_bytes().strip()
    if not key:
        raise StorageError(f"{file} is empty; delete it to have a new key made.")
    return Keys(key, read, file)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

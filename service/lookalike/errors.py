"""The exceptions that users see, the same in process and through the SDK.

A message names the cause and the remedy. `status` is the HTTP status that carries it.
"""

from collections.abc import Sequence


class LookalikeError(Exception):
    """The base of every error that Lookalike raises on purpose."""

    status = 500


class InvalidInputError(LookalikeError, ValueError):
    """The data, spec or query breaks a rule."""

    status = 422


class NotFoundError(LookalikeError, LookupError):
    """No dataset, model, version, job or upload has that name."""

    status = 404


class ConflictError(LookalikeError):
    """The request contradicts what is stored."""

    status = 409


class TooLargeError(LookalikeError):
    """The input is past a stated limit, or past the server's memory."""

    status = 413


class DeviceError(LookalikeError):
    """The engine or device that was asked for cannot be used."""


class StorageError(LookalikeError):
    """The data directory is full, damaged, in use or of another format."""

    status = 507


class BusyError(LookalikeError):
    """The server has no room now, or is stopping. The request did nothing, and may be resent."""

    status = 503


class StalledError(LookalikeError):
    """The request's body stopped arriving. Nothing was done."""

    status = 408


class AuthenticationError(LookalikeError):
    """The API key is missing or wrong."""

    status = 401


class ForbiddenError(LookalikeError):
    """The key may only read, or a server without a key was addressed from another site."""

    status = 403


class UnreachableError(LookalikeError, ConnectionError):
    """The client got no answer from the server."""


def quoted(value: object) -> str:
    """A user's text for a message, short and on one line."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    """The first names of a list, for a message."""
    shown = ", ".join(quoted(name) for name in names[:20])
    return shown if len(names) <= 20 else f"{shown} and {len(names) - 20} more"

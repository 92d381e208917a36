"""The exceptions that users see, the same in process and through the SDK.

A message names the cause and the remedy. `status` is the HTTP status that carries it.
"""


class LookalikeError(Exception):
    """The base of every error that Lookalike raises on purpose."""

    status = 500


class InvalidInputError(LookalikeError, ValueError):
    """The data, spec or query breaks a rule."""

    status = 422


class NotFoundError(LookalikeError, LookupError):
    """No dataset, model, version or job has that name."""

    status = 404


class ConflictError(LookalikeError):
    """The request contradicts what is stored."""

    status = 409


class TooLargeError(LookalikeError):
    """The input is past a stated limit."""

    status = 413


class DeviceError(LookalikeError):
    """The engine or device that was asked for cannot be used."""

"""Refusals of input that is past a limit, made before the memory is spent."""

from lookalike.errors import TooLargeError
from lookalike.runtime import memory
from lookalike.specs.datasets import ReadLimits

_MAX_COMPRESSION_RATIO = 250  # real tables shrink tenfold or so
_FREE_SHARE = 32


def check_bytes(decoded: int, limits: ReadLimits) -> None:
    if decoded > limits.decoded_bytes:
        raise TooLargeError(
            f"The data decodes to more than the limit of {limits.decoded_bytes:,} bytes; "
            "send it in parts, or raise the limit on decoded bytes."
        )
    memory.reserve("the decoded table", 2 * decoded)  # typing and checking it take copies


def check_compressed(decompressed: int, compressed: int, limits: ReadLimits) -> None:
    """Decompressing to the limit takes many seconds, which a tiny file must not be able to ask."""
    check_bytes(decompressed, limits)
    if decompressed > max(_MAX_COMPRESSION_RATIO * compressed, limits.decoded_bytes // _FREE_SHARE):
        raise TooLargeError(
            f"The file expands more than {_MAX_COMPRESSION_RATIO} times, to over 1/{_FREE_SHARE} "
            f"of the limit of {limits.decoded_bytes:,} bytes; send it uncompressed, or raise the "
            "limit on decoded bytes."
        )


def check_shape(rows: int, columns: int, limits: ReadLimits) -> None:
    """Every cell, even an empty one, will take at least 8 bytes."""
    if columns > limits.columns:
        raise TooLargeError(
            f"The table has {columns:,} columns, and the limit is {limits.columns:,}; "
            "send fewer, or raise the limit on columns."
        )
    check_bytes(8 * rows * columns, limits)

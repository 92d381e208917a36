"""Text for a terminal, with no library to wait for."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A file's text, with no control character left for the terminal to obey."""
    return text if text.isprintable() else repr(text)


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    first, *others = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return [
        "  " + "   ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)])
        for row in (header, *rows)
    ]

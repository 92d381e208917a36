"""What a dataset or a model may be called."""

from lookalike.errors import InvalidInputError

_MAX_LENGTH = 128


def check_name(name: str) -> str:
    """The name, if it survives as one segment of a URL."""
    if not isinstance(name, str):
        raise InvalidInputError(f"A name is text, not a {type(name).__name__}; give it first.")
    if 0 < len(name) <= _MAX_LENGTH and name.isprintable() and "/" not in name and name.strip(". "):
        return name
    raise InvalidInputError(
        f"{name[:40]!r} cannot be a name; use 1 to {_MAX_LENGTH} printable characters, "
        "without '/', and not only dots or spaces."
    )

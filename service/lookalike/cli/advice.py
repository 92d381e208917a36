"""Messages name spec fields and read options. A command shows them as its own flags."""

import re
from collections.abc import Collection
from contextvars import ContextVar

# The running command's flags, spelt as fields.
flags: ContextVar[Collection[str]] = ContextVar("flags", default=())

_MENTION = re.compile(
    r"""(?<![\w=])(?:'[^']*'|"[^"]*")(?!\w)"""  # the user's own text, which stays as it is
    r"|`(?:states\.)?(?P<named>\w+)`"
    r"|(?<![\w-])(?P<set>[a-z_]{2,})="
    r"|(?:^|(?<=\. ))(?P<refused>[a-z_]+)(?=[\w.]*: [A-Z'])"  # as validation names a field
)
_REQUIRED = re.compile(r"'(\w+)' is required")
_RENAMED = {
    "missing": "incomplete",
    "states": "price",
    "joins": "join",
}  # missing=NA is a read option


def as_flags(message: str) -> str:
    if message.startswith("In the join "):  # its options are written name=value, after its path
        return message + " A join's options follow its path: --join FILE,name=value."
    return _MENTION.sub(_as_flag, _REQUIRED.sub(r"`\1` is required", message))


def _as_flag(mention: re.Match[str]) -> str:
    if (kind := mention.lastgroup) is None:
        return mention[0]
    name = mention[kind] if kind == "set" else _RENAMED.get(mention[kind], mention[kind])
    if name not in flags.get():
        return mention[0]
    return "--" + name.replace("_", "-") + " " * (kind == "set")

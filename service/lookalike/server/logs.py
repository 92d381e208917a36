"""The server's log: a JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime

FIELDS = "fields"  # in a record's `extra`: a dict of further members of its line


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, FIELDS, {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def install(level: str) -> None:
    """`level` is Lookalike's own; libraries log their warnings and errors."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("lookalike").setLevel(level.upper())
    logging.captureWarnings(True)

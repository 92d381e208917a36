"""Making a catalogue of the current format, from nothing or from an earlier one."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from lookalike.store.migrations import pin_format_1

FORMAT = 2

_SCHEMAS = ("schema.sql", "schema_2.sql")  # each takes the format one further


def upgrade(connection: sqlite3.Connection, found: int) -> None:
    """In one transaction. `found` is 0 for an empty catalogue."""
    script = "".join(Path(__file__).with_name(name).read_text() for name in _SCHEMAS[found:])
    with connection:
        connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {FORMAT};")
        if found == 1:
            _pin_versions(connection)
            _pin_jobs(connection)


def _pin_versions(connection: sqlite3.Connection) -> None:
    for version_id, text in connection.execute("SELECT id, info FROM versions").fetchall():
        info = json.loads(text)
        info |= {"spec": pin_format_1(info["spec"], info), **_method(info)}
        connection.execute(
            "UPDATE versions SET info = ? WHERE id = ?", (json.dumps(info), version_id)
        )


def _pin_jobs(connection: sqlite3.Connection) -> None:
    for job_id, text in connection.execute(
        "SELECT id, done FROM jobs WHERE done NOT NULL"
    ).fetchall():
        job: dict[str, Any] = json.loads(text)
        result = job.pop("result")
        for field in ("spec", "best_spec"):
            if result.get(field):
                result[field] = pin_format_1(result[field], result)
        result |= _method(result) if "spec" in result else {}
        job["request"] = result.get("request")  # only a peer study's result recorded it
        connection.execute(
            "UPDATE jobs SET info = ?, done = ? WHERE id = ?",
            (json.dumps(job), json.dumps(job | {"result": result}), job_id),
        )


def _method(summary: dict[str, Any]) -> dict[str, Any]:
    return {"method": "plain", "k": summary["spec"]["k"]}

"""Requests generated from the OpenAPI document meet no 5xx, and replies keep to it.

For a long run: EXAMPLES=300 pytest tests/server/test_schema.py
"""

import os
import subprocess
import sys

from lookalike.peers.demo import synthetic_panel
from tests.server.live import in_thread

CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"
SPEC = {"features": ["size", "value"], "target": "return", "horizon": 1, "k": 5}


def test_generated_requests_meet_no_fault(tmp_path):
    # A full queue's 503 would count as a fault.
    with in_thread(tmp_path / "data", max_jobs=10**6, max_staged_bytes=2**50) as live:
        live.client.upload("b", synthetic_panel(30, 90), time="time", entity="entity")
        live.client.fit("b", **SPEC, target_timing="trailing")
        job = live.client.start_backtest("b").id
        live.client.wait(job)
        known = f'[parameters]\n"path.name" = "b"\n"path.id" = "{job}"\n"path.upload" = "u"\n'
        (tmp_path / "schemathesis.toml").write_text(known)
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"]
        command += ["run", f"{live.url}/openapi.json", "--checks", CHECKS, "--seed", "0"]
        command += ["--phases", "examples,fuzzing", "-n", os.environ.get("EXAMPLES", "10")]
        # These would take away the dataset, the model and the job that the other routes need.
        command += ["--exclude-method", "DELETE", "--exclude-operation-id", "upload"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        errors = [job.error for job in live.client.jobs() if job.error]
        assert [error for error in errors if error.status >= 500] == []

"""Requests generated from the OpenAPI document meet no 5xx, and replies keep to it."""

import subprocess
import sys

from tests.bars import STATES, bars

CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"


def test_generated_requests_meet_no_fault(server, tmp_path):
    server.client.upload("b", bars(), time="Date")
    server.client.fit("b", **STATES)
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "b"\n')
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{server.url}/openapi.json", "--checks", CHECKS, "--seed", "0"]
    command += ["--phases", "examples,fuzzing", "--max-examples", "10"]
    # These would take away the dataset and the model that the other routes need.
    command += ["--exclude-method", "DELETE", "--exclude-operation-id", "upload"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

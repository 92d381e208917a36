import json
import os
import re
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml

from lookalike.search import routes
from lookalike.server.settings import Settings

ROOT = Path(__file__).parents[1]
FILES = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / "deploy").glob("*.yaml")}
SERVICES = [item for file in FILES.values() for item in file["services"].items()]


def test_only_the_api_is_published_and_only_on_loopback():
    published = [(name, port) for name, service in SERVICES for port in service.get("ports", [])]
    assert published == [("lookalike", "127.0.0.1:8000:8000")]
    assert not any("network_mode" in service for _, service in SERVICES)


def test_dask_is_only_on_an_internal_network():
    cluster = FILES["compose.cluster.yaml"]
    assert cluster["networks"]["cluster"]["internal"]
    for name in ("scheduler", "worker"):
        assert cluster["services"][name]["networks"] == ["cluster"]


def test_every_variable_is_one_that_lookalike_reads():
    texts = [path.read_text() for path in (ROOT / "Dockerfile", *(ROOT / "deploy").iterdir())]
    named = {name.lower() for name in re.findall(r"LOOKALIKE_(\w+)", "".join(texts))}
    assert {"scheduler", "log_level"} <= named <= {*Settings.model_fields, "threads"}


def test_the_images_health_check_ignores_a_proxy(server):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", text, re.MULTILINE)[1])
    command = [sys.executable, *(a.replace("8000", server.url.split(":")[-1]) for a in arguments)]
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        proxied = {**os.environ, "http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        assert subprocess.run(command, env=proxied).returncode == 0
    assert subprocess.run([each.replace("/health", "/gone") for each in command]).returncode == 1


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("driver", "cuda"), [("570.86.15", 12), ("580.65.06", 13)])
def test_make_installs_the_torch_that_the_driver_supports(driver, cuda, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    run = partial(subprocess.check_output, cwd=ROOT, env=environment, text=True)
    planned = run(["make", "--dry-run", "--always-make", "run"])
    assert f"--constraint .venv/constraints-cuda{cuda}.txt --editable '.[demo,gpu]'" in planned
    pins = run(re.search(r"^(sh deploy/.*) >", planned, re.MULTILINE)[1], shell=True)
    pin = re.search(r"^torch==\S+", pins, re.MULTILINE)[0]
    assert (
        pin in {12: routes._INSTALL_FOR_CUDA_12, 13: (ROOT / "constraints.txt").read_text()}[cuda]
    )
    assert "triton==" not in pins

import re
from pathlib import Path

import yaml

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

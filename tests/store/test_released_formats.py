"""A data directory that a release wrote opens whole, and gives the answers that it gave then."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.server.live import in_thread

FORMATS = sorted(Path(__file__).parent.glob("format_*"))
# On a panel, `effective_k` has come to allow for entities that move together.
RECOUNTED = re.compile(r"/v1/models/(ranks|third.*month)/.*\.effective_k")


def assert_holds(now, then, place):
    """Later releases may add fields, and write out the defaults that a spec left null.

    Logarithms and LAPACK round differently between CPUs.
    """
    if (then is None and "spec." in place) or RECOUNTED.fullmatch(place):
        return
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, (new, old) in enumerate(zip(now, then, strict=True)):
            assert_holds(new, old, f"{place}[{number}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-11, abs=1e-15), place
    else:
        assert now == then, place


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def released(request, tmp_path):
    """A copy of the directory, and the requests that were sent to it with their replies."""
    shutil.copytree(request.param / "data", tmp_path / "data")
    return tmp_path / "data", json.loads((request.param / "answers.json").read_text())


def test_every_stored_answer_stands_at_the_first_start_and_the_next(released):
    directory, answers = released
    for _ in range(2):
        with in_thread(directory) as live:
            for one in answers:
                reply = live.http.request(one["method"], one["path"], json=one["body"])
                assert reply.status_code == 200, reply.text
                assert_holds(reply.json(), one["reply"], f"{one['path']} {one['body']}")


def test_a_refit_on_the_same_rows_changes_no_forecast(released):
    with in_thread(released[0]) as live:
        newest = {dataset.name: dataset.revision for dataset in live.client.datasets()}
        for model in live.client.models():
            if model.dataset in newest:
                before = live.client.predict(model.name).drop("version")
                live.client.refit(model.name, cutoff=model.cutoff)
                after = live.client.predict(model.name).drop("version")
                assert after.equals(before) == (model.revision == newest[model.dataset]), model.name


def test_stored_jobs_still_render_their_reports(released):
    with in_thread(released[0]) as live:
        reports = [live.http.get(f"/v1/jobs/{job.id}/report").text for job in live.client.jobs()]
    assert ["Backtest of" in reports[0], "Peer study" in reports[1]] == [True, True]

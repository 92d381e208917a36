"""The examples in the README and docs/, run as written against a real server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from arch.data import default, sp500

from lookalike import Model
from lookalike.cli import main
from lookalike.peers import synthetic_panel
from lookalike.server import demo
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.models import ModelSpec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What cannot run in a test: it installs, starts a server or a cluster, or needs a study's own data.
ELSEWHERE = re.compile(
    r"^(make|docker|dask|FUZZ|python -m)|serve|--scheduler|backup|Mkt_Cap|metrics"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def desk(server, tmp_path, monkeypatch):
    """A folder with the files that the examples name, and the demo server that they talk to."""
    demo.install(server.service.store)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOKALIKE_URL", server.url)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    for name in ("prices.csv", "spx.csv"):
        sp500.load().assign(Ticker="SPX").to_csv(name)
    Path("cpi.csv").write_text("released,month,cpi\n2018-08-10,2018-07,2.9\n", "utf-8")
    panel = (
        synthetic_panel().rename({"return": "ret", "time": "Date", "entity": "Ticker"}).to_pandas()
    )
    panel["Ticker"] = panel["Ticker"].replace({"SYN0001": "AAPL", "SYN0002": "MSFT"})
    panel = panel[panel["Ticker"].isin(sorted(set(panel["Ticker"]))[:40])]
    for name in ("panel.csv", "stocks.csv"):
        panel.assign(pb=panel["value"], momentum=panel["leverage"]).to_csv(name, index=False)
    return server


def run_shell(page, server):
    job = ""
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if ELSEWHERE.search(line):
                continue
            line = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", server.url, line)
            line = line.replace("4f1c...", job).replace(
                "curl ", "curl --fail-with-body --noproxy '*' "
            )
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            if "/backtests" in line:
                server.client.wait(job := json.loads(done.stdout)["id"])


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("name", ["README", "tutorial", "api", "files", "validation", "peers"])
def test_the_examples_run(desk, name):
    [page] = (each for each in PAGES if each.stem == name)
    run_shell(page, desk)
    if name != "peers":  # Its Python is run, and its portfolio checked, beside the peers' tests.
        names = {"client": desk.client, "Model": Model}
        exec("\n".join(blocks(page, "python")), names)
        if names["client"] is not desk.client:
            names["client"].close()
    if name == "files":
        assert desk.client.dataset("prices").entity == "Ticker"
    else:
        assert "<html" in Path("study.html" if name == "peers" else "report.html").read_text(
            "utf-8"
        )


def test_the_research_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), names)
    assert names["search"].best_score_ > 0.2
    assert names["weights"].sum() == pytest.approx(1)
    assert names["results"].rows["time"].isin(names["bars"].index).all()


def test_the_join_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "joins.md"
    sp500.load().to_csv("prices.csv")
    default.load().set_axis(["tbl", "infl"], axis=1).to_csv("macro.csv")
    panel = synthetic_panel(30, 110).rename({"return": "next_return", "size": "pe", "value": "pb"})
    panel.select("time", "entity", "next_return").write_csv("returns.csv")
    quarters = panel.filter(pl.col("time").dt.month() % 3 == 0).rename({"time": "quarter_end"})
    reported = pl.col("quarter_end").dt.offset_by("40d").alias("reported")
    quarters.select("quarter_end", reported, "entity", "pe", "pb").write_csv("accounts.csv")
    for line in blocks(page, "sh")[0].replace("\\\n", " ").splitlines():
        with pytest.raises(SystemExit) as stop:
            main(line.split()[1:])
        assert stop.value.code == 0, capsys.readouterr().err
    assert "infl from 1 joined period earlier" in capsys.readouterr().out
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["model"].predict()["prediction"].count() == 1


def test_the_json_examples_are_valid_requests():
    for name, kind in (("forecasting", ModelSpec), ("validation", BacktestRequest)):
        [example] = blocks(ROOT / "docs" / f"{name}.md", "json")
        assert kind.model_validate_json(example).model_fields_set == set(json.loads(example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]

import io
import json
from html.parser import HTMLParser

import polars as pl
import pytest

from lookalike.report.backtests import render
from lookalike.specs.backtests import BacktestResult
from tests.backtest.runs import SERIES, of_series, run, series, stocks
from tests.forecast.cases import FEATURES, FORWARD, days, fit

MARKUP = '</script><a href="x">%{y}</a>'


class Parsed(HTMLParser):
    """A page's visible text, its tags' attributes and its charts."""

    def __init__(self, done):
        super().__init__()
        self.text, self.tags, self.charts, self.inside = [], [], [], None
        stored = io.BytesIO()
        done.rows.write_parquet(stored)
        result = BacktestResult.model_validate_json(done.result.model_dump_json())
        self.feed(render(result, pl.read_parquet(stored.getvalue())))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.inside = dict(attrs).get("class", tag)

    def handle_data(self, data):
        if not data.strip() or self.inside in ("script", "style"):
            return
        if self.inside == "chart":
            self.charts.append(json.loads(data, parse_constant=pytest.fail))
        else:
            self.text.append(data)


@pytest.mark.parametrize("target", ["y", "kind"])
def test_the_verdict_comes_first_and_each_lead_ends_at_its_score(target):
    done = run(fit(series(3000), **SERIES, target=target), grid={"k": [5, 50]})
    page = Parsed(done)
    assert page.text[3] == done.result.verdict.headline
    assert {"Forecast and outcome", "Score against k", "Calibration", "By year"} < set(page.text)
    leads = [c["data"][0]["y"][-1] for c in page.charts if c["data"][0].get("fill") == "tozeroy"]
    assert leads == pytest.approx(list(done.result.r2_os.values()), rel=1e-4)
    assert max(len(trace["x"]) for chart in page.charts for trace in chart["data"]) <= 1200


def test_the_page_loads_nothing():
    tags = Parsed(of_series()).tags
    links = [attrs[name] for _, attrs in tags for name in ("src", "href") if name in attrs]
    assert links == ["data:,"]
    assert any(attrs.get("content", "").startswith("default-src 'none'") for _, attrs in tags)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_users_text_stays_text(classes):
    frame = stocks().with_columns(entity=pl.lit(MARKUP) + pl.col("entity"))
    if classes:
        frame = frame.with_columns(
            y=pl.lit(MARKUP) + (pl.col("y").rank() % classes).cast(pl.String)
        )
    names = {"a": f"a{MARKUP}", "y": f"y{MARKUP}"}
    fitted = fit(frame.rename(names), features=[names["a"]], target=names["y"], k=9, **FORWARD)
    page = Parsed(run(fitted, grid={"features": [[names["a"]], ["b"]]}))
    assert f"Backtest of y{MARKUP}" in page.text
    assert "a" not in [tag for tag, _ in page.tags]
    labels = json.dumps(page.charts)
    assert "&lt;a href" in labels
    assert "<" not in labels
    assert "%{" not in labels


@pytest.mark.parametrize(
    ("data", "spec"),
    [
        ({"time": days(3), "x": [1, 2, 3], "y": [1, 2, 3]}, {"quantiles": [0.5]}),
        ({"time": days(30), "x": range(30), "y": [0] * 30}, {}),
        ({"time": days(30), "x": range(30), "y": ["one"] * 30}, {}),
        ({"time": days(30), "x": range(30), "y": [1, 0] * 15}, {"task": "classification"}),
        (stocks(names=2), {"features": FEATURES}),
        (stocks(names=4), {"features": FEATURES, "target": "kind"}),
        (stocks(), {"features": FEATURES, "shrinkage": 1}),
    ],
)
def test_degenerate_backtests_still_render(data, spec):
    done = run(fit(data, **spec, **FORWARD), grid={"k": [1]})
    assert done.result.verdict.headline in Parsed(done).text

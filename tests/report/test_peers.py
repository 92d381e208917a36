import io

import polars as pl
import pytest

from lookalike.peers.verdict import verdict
from lookalike.report.peers import render
from lookalike.specs.peers import PeerStudyResult
from tests.peers.panels import study, untidy


def body(done):
    """The page without its scripts, made from what a server would have stored."""
    stored = io.BytesIO()
    done.rows.write_parquet(stored)
    result = PeerStudyResult.model_validate_json(done.result.model_dump_json())
    return render(result, pl.read_parquet(stored.getvalue())).partition("</main>")[0]


def test_the_page_shows_every_score_and_marks_each_loss():
    done = study(untidy(), k=[3, 5])
    page, scores = body(done), [r2 for one in done.result.r2_os.values() for r2 in one.values()]
    assert all(f"{r2:+.3f}" in page for r2 in scores)
    assert page.count(">lost<") == sum(r2 < 0 for r2 in scores) > 0
    assert all(f"{one.volatility:.1%}" in page for one in done.result.portfolios)
    assert "By number of peers" in page


def test_the_least_study_has_a_page():
    page = body(study(untidy(), horizon=1, step=99, portfolios=False))
    assert "R² of mean" in page
    assert "R² of volatility" not in page
    assert "Portfolios" not in page


def test_column_names_stay_text():
    name = "</td><script>alert(1)</script>"
    page = body(study(untidy().rename({"size": name}), features=[name], lags={name: 1}))
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page


@pytest.mark.parametrize(
    ("mean", "p", "skill", "headline"),
    [
        (0.1, 0.01, True, "Peers beat every benchmark on mean and volatility."),
        (0.1, None, False, "on mean and volatility, though on mean that may be luck."),
        (-0.1, 0.9, False, "Peers beat every benchmark on volatility. On mean, they did not."),
    ],
)
def test_the_verdict_claims_no_more_than_the_scores(mean, p, skill, headline):
    r2_os = {"mean": {"own": 0.2, "zero": mean}, "volatility": {"own": 0.3}}
    found = verdict(r2_os, {"mean": {"own": 0.01, "zero": p}, "volatility": {"own": 0}}, [], [])
    assert found.skill == skill
    assert found.headline.endswith(headline)

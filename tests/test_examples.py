import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def script(name):
        monkeypatch.chdir(tmp_path)
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert any(tmp_path.glob("*.html"))
        return names

    return script


def test_the_ranges_of_20_stocks_hold(run):
    names = run("risk_of_20_stocks")
    assert list(names["risk"]["entity"]) == list(names["prices"])
    assert names["results"].result.band_coverage == pytest.approx(0.9, abs=0.03)


def test_peers_give_a_portfolio_calmer_than_the_market(run):
    names = run("peers_into_an_optimiser")
    market = names["peers"].returns()[60:].mean(axis=1)
    assert names["tested"][0].standard_deviation < market.std()


def test_macro_regimes_share_their_episodes(run):
    names = run("macro_regimes")
    assert names["outcomes"]["prediction"].count() == 6
    years = sorted(names["episodes"]["time"].drop_duplicates().dt.year)
    assert (len(years), years[0], years[-1] <= 2006) == (10, 1930, True)

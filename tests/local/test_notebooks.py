import numpy as np
import polars as pl
import pytest

from lookalike import Model, Peers
from lookalike.errors import InvalidInputError
from lookalike.peers import synthetic_panel
from lookalike.report import progress
from tests.bars import STATES, bars

TAG = "<img src=x>"
PANEL = synthetic_panel(30, 90)
PEERS = {"features": ["size", "value"], "returns": "return", "returns_timing": "trailing", "k": 3}


def model(**changes):
    frame = bars().with_columns(Ticker=pl.lit(TAG), **{TAG: pl.col("Volume")})
    spec = STATES | {"features": ["return_5", TAG]} | changes
    return Model(**spec).fit(frame, time="Date", entity="Ticker")


def peers(**changes):
    tagged = PANEL.with_columns(pl.col("entity") + TAG).rename({"size": TAG})
    spec = PEERS | {"features": [TAG, "value"]} | changes
    return Peers(**spec).fit(tagged, time="time", entity="entity")


SHOWN = {
    "model": model,
    "peers": peers,
    "analogues": lambda: model(k=300).analogues(as_of="2016-06-01"),
    "classes": lambda: model(target="forward_direction").analogues(),
    "no states": lambda: model(
        states=None, features=[TAG], target="Close", target_timing="trailing", horizon=1
    ).analogues(),
    "backtest": lambda: model().backtest(),
    "study": lambda: peers().study(),
    "calibrated": lambda: model(k=None),
    "no forecast": lambda: model().analogues(as_of="2015-01-08"),
}


@pytest.mark.parametrize("make", SHOWN.values(), ids=SHOWN)
def test_everything_prints_briefly_and_plots_and_names_stay_text(make):
    shown = make()
    assert 30 < len(repr(shown)) < 1500
    assert str(shown) == repr(shown)
    assert "<img" not in shown._repr_html_()
    assert len(shown._repr_html_()) < 8000
    figure = shown.plot()
    assert "<img" not in str(figure.to_dict())
    assert any(len(trace.x) for trace in figure.data)


def test_the_plot_marks_the_neighbours():
    fitted = model()
    [marks] = fitted.analogues().plot().select_traces({"name": "Analogues"})
    assert list(marks.x) == [f"{time:%Y-%m-%d}" for time in fitted.neighbors()["time"]]
    [episodes] = fitted.plot().select_traces({"name": "Analogues"})
    assert set(episodes.x) < set(marks.x)


def test_results_plot_any_section_of_their_report():
    results = model().backtest()
    [bars] = results.plot("by year").data
    assert list(bars.x) == [year.year for year in results.result.by_year]
    with pytest.raises(InvalidInputError, match="'Calibration'"):
        results.plot("nothing")


def test_a_print_says_what_window_did():
    fitted = model(window="60d")
    assert f"last 60d of history: now {fitted.summary.live_rows} of 690 rows" in repr(fitted)
    assert "its last 24 returns (24 months)" in repr(peers(window=24))
    assert "span of history" in Model.__init__.__doc__


def test_a_print_says_what_is_still_to_do():
    assert "Not fitted" in repr(Model(**STATES))
    assert "call fit" in repr(Peers(**PEERS))
    fitted = Model(**STATES).fit(bars().head(650), time="Date")
    fitted.append(bars().head(650))
    assert "call refit" not in repr(fitted)
    fitted.append(bars())
    assert "call refit" in repr(fitted)


@pytest.mark.parametrize(("timing", "shift"), [("trailing", 0), ("forward", 1)])
def test_wide_returns_are_dated_when_they_ended(timing, shift):
    panel = PANEL.to_pandas()
    wide = (
        Peers(**PEERS | {"returns_timing": timing})
        .fit(panel, time="time", entity="entity")
        .returns()
    )
    expected = panel.pivot(index="time", columns="entity", values="return").shift(shift)[shift:]
    assert list(wide) == list(expected)
    assert list(wide.index.date) == list(expected.index.date)
    np.testing.assert_array_equal(wide, expected)


def test_progress_is_shown_only_to_someone_who_is_watching(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    fitted = model()
    fitted.backtest()
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fitted.backtest(progress=False)
    assert capsys.readouterr().err == ""
    fitted.backtest()
    assert "] 100%" in capsys.readouterr().err

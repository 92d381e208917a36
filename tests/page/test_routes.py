"""The routes that the page draws from: analogues, suggestions, found keys and rows at a time."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from typer.testing import CliRunner

from lookalike import Model
from lookalike.cli import app
from lookalike.errors import InvalidInputError
from lookalike.forecast.analogues import analogues
from lookalike.peers.demo import SPEC, synthetic_panel
from lookalike.specs.analogues import Analogues, AnaloguesRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import from_frame
from tests.bars import STATES, bars

DAY = date(2016, 6, 1)
OWN_COLUMNS = {"features": ["Close"], "target": "Volume", "horizon": 5, "target_timing": "trailing"}
OWN_COLUMNS |= {"accumulate": "last"}


def panel():
    """Shuffled, with a holiday, and with one entity that lists late and leaves early."""
    late = bars(seed=2)[100:650].with_columns(Ticker=pl.lit("B"))
    whole = pl.concat([bars(seed=1).with_columns(Ticker=pl.lit("A")), late])
    holiday = pl.when(pl.col("Date") != date(2016, 5, 30)).then("Close")
    return whole.with_columns(holiday).sample(fraction=1, shuffle=True, seed=0)


def fitted(rows, spec=STATES):
    return Model(**spec).fit(rows, time="Date", entity="Ticker")


def served(server, rows, spec=STATES, **keys):
    """A function that asks a server for analogues."""
    server.client.upload("p", rows, time="Date", **keys)
    server.client.fit("p", **spec)
    url = "/v1/models/p/analogues"
    return lambda **asked: Analogues(**server.http.get(url, params=asked).json())


def test_analogues_are_the_forecast_and_neighbours_of_that_state(server):
    server.client.upload("p", panel(), time="Date", entity="Ticker")
    server.client.fit("p", **STATES)
    found = server.client.analogues("p", as_of=DAY, entity="B")
    assert found == fitted(panel()).analogues(as_of=DAY, entity="B")

    def second(route):
        reply = server.http.post(f"/v1/models/p/{route}", json={"as_of": str(DAY)})
        return reply.json()["results"][1]

    plain, near = found.model_dump(mode="json"), second("neighbors")["neighbors"]
    assert second("predict").items() <= plain["forecast"].items()
    assert all(a.items() <= b.items() for a, b in zip(near, plain["neighbors"], strict=True))
    assert found.entities == ["A", "B"]


@pytest.mark.parametrize("horizon", [5, 130])
def test_paths_and_features_are_those_of_each_entitys_own_bars(horizon):
    rows = panel()
    spec = {**STATES, "horizon": horizon, "features": ["return_5"], "k": 300}
    found = fitted(rows, spec).analogues(as_of=DAY, entity="B")
    assert (found.offsets[0], found.offsets[-1]) == (-2 * horizon, horizon)
    assert {one.entity for one in found.neighbors} == {"A", "B"}
    for one in found.neighbors:
        own = rows.filter(Ticker=one.entity).drop_nulls().sort("Date")
        prices, at = own["Close"].to_list(), own["Date"].index_of(one.time.date())
        path = [prices[at + by] / prices[at] - 1 if at + by >= 0 else None for by in found.offsets]
        assert one.path == pytest.approx(path)
        assert one.path[-1] == pytest.approx(one.target)
        assert one.features == pytest.approx([prices[at] / prices[at - 5] - 1])
    assert found.hindsight.path[-1] == pytest.approx(found.hindsight.target)


@pytest.mark.parametrize(
    "spec",
    [
        STATES,
        OWN_COLUMNS,
        {**STATES, "features": ["Close"], "target": "Volume", "horizon": "3d"}
        | {"target_timing": "forward"},
    ],
)
def test_only_hindsight_depends_on_later_rows(spec):
    rows = panel().sort("Date")
    whole, cut = (
        fitted(some, {**spec, "k": 400, "missing": "drop"}).analogues(as_of=DAY, entity="B")
        for some in (rows, rows.filter(pl.col("Date") <= DAY))
    )
    assert len(whole.neighbors) == 400
    assert whole.model_dump(exclude={"hindsight"}) == cut.model_dump(exclude={"hindsight"})
    assert whole.hindsight.next_time.date() == date(2016, 6, 2)
    assert cut.hindsight.next_time is None


def test_percentiles_and_the_benchmark_are_of_the_usable_rows():
    rows = bars()
    found = Model(**OWN_COLUMNS).fit(rows, time="Date").analogues(as_of=DAY)
    at = rows["Date"].index_of(DAY)
    usable = rows["Close"].to_numpy()[: at - 4]
    assert found.query.percentiles == pytest.approx([np.mean(usable < rows["Close"][at])])
    assert found.benchmark == pytest.approx(rows["Volume"][5 : at + 1].mean())


def test_a_departed_entity_shows_its_last_state_and_an_unlisted_one_is_refused():
    model = fitted(panel())
    assert model.analogues(entity="B").forecast.time.date() == bars()["Date"][649]
    for asked in ({"entity": "C"}, {"entity": "B", "as_of": "2015-02-01"}):
        with pytest.raises(InvalidInputError, match="No state of"):
            model.analogues(**asked)


def test_clamp_gives_the_first_forecast_for_any_earlier_date(server):
    find = served(server, panel(), entity="Ticker")
    days = bars()["Date"][100:650]
    first = next(day for day in days[240:] if not find(as_of=day, entity="B").forecast.reason)
    assert first > days[240]
    for day in (date(1900, 1, 1), days[0], first - timedelta(1)):
        found = find(as_of=day, entity="B", clamp=True)
        assert (found.forecast.time.date(), found.hindsight.edge) == (first, "first")
    for day, edge in ((first, None), (days[-1], None), (date(2030, 1, 1), "last")):
        assert find(as_of=day, entity="B", clamp=True).hindsight.edge == edge


def test_a_version_that_lacks_newer_rows_gives_no_analogues_as_of_them():
    model = Model(**STATES).fit(bars()[:600], time="Date")
    asked = AnaloguesRequest(as_of=bars()["Date"][-1], clamp=True)
    found = analogues(model._state.fitted, asked, 1, from_frame(bars(), ReadOptions(time="Date")))
    assert (found.forecast.prediction, found.neighbors) == (None, [])
    assert "refit" in found.forecast.reason


def test_no_path_crosses_a_hole():
    rows = pl.concat([bars()[:400], bars()[600:]])
    found = (
        Model(states={"price": "Close"}, horizon=30)
        .fit(rows, time="Date")
        .analogues(as_of=rows["Date"][440])
    )
    assert [change is not None for change in found.query.path] == [
        -40 <= offset <= 0 for offset in found.offsets
    ]


def test_a_large_k_lists_the_nearest_and_forecasts_from_all(server):
    find = served(server, bars(4000), STATES | {"k": 3000, "weights": "distance"})
    for asked, listed in (({}, 2000), ({"episodes": 9}, 9)):
        found = find(**asked)
        assert (len(found.neighbors), found.forecast.k_used) == (listed, 3000)
        assert found.fan.mean[-1] == pytest.approx(server.client.predict("p")["prediction"][0])
        ends = [found.fan.low[-1], found.fan.high[-1]]
        assert ends == pytest.approx([found.forecast.quantiles[level] for level in ("0.1", "0.9")])


def test_peers_characteristics_are_lagged_and_ranked_on_the_date(server):
    rows = synthetic_panel(20, 70)
    server.client.upload("p", rows, time="time", entity="entity")
    asked = SPEC | {"features": ["size"], "lags": {"size": 1}, "characteristics": True}
    results = server.http.post("/v1/datasets/p/peers", json=asked).json()["results"]
    sizes = rows.sort("time").group_by("entity").agg(pl.col("size").shift().last())
    sizes = dict(sizes.iter_rows())
    values = np.array([sizes[one["entity"]] for one in results], float)
    assert [one["features"][0] for one in results] == [sizes[one["entity"]] for one in results]
    ranks = (rankdata(values, nan_policy="omit") - 0.5) / np.isfinite(values).sum()
    given = np.array([one["percentiles"][0] for one in results], float)
    assert given == pytest.approx(ranks, nan_ok=True)


@pytest.mark.parametrize(
    ("days", "volume", "last"), [(700, "Volume", "liquidity_21"), (60, None, "volatility_21")]
)
def test_a_suggestion_gives_the_command_lines_forecast(server, tmp_path, days, volume, last):
    bars(days).write_csv(file := tmp_path / "bars.csv")
    assert server.client.upload("b", file, find_keys=True).time == "Date"
    suggestion = server.client.suggestion("b")
    assert (suggestion.states.volume, suggestion.features[-1]) == (volume, last)
    server.client.fit("b", states=suggestion.states.model_dump(), horizon=5)
    printed = CliRunner().invoke(app, ["forecast", str(file), "--horizon", "5", "--json"]).stdout
    [result] = json.loads(printed)["results"]
    assert server.client.predict("b")["quantile_0.1"][0] == result["quantiles"]["0.1"]


def test_rows_at_a_time(server):
    assert server.client.upload("p", panel(), find_keys=True).entity == "Ticker"
    rows = server.client.rows("p", at=DAY)
    assert rows["Close"].to_list() == panel().filter(Date=DAY)["Close"].to_list()


def test_an_untimed_dataset_is_refused(server):
    server.client.upload("plain", bars())
    with pytest.raises(InvalidInputError, match="time column"):
        server.client.rows("plain", at=DAY)
    with pytest.raises(InvalidInputError, match="time column"):
        server.client.suggestion("plain")
    server.client.fit("plain", features=["Close"], target="Volume")
    with pytest.raises(InvalidInputError, match="time column"):
        server.client.analogues("plain")

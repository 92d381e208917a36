"""The page as a user meets it, against a real server."""

import re
import time
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

from lookalike.peers.demo import synthetic_panel
from tests.bars import STATES, bars
from tests.page.driving import (
    PEERS,
    cells,
    change,
    drop,
    enter,
    figure,
    link,
    press,
    setting,
    traces,
    visit,
)
from tests.server.live import in_thread

KEY = "a-long-enough-test-key"
MARKUP = "<img src=x onerror=alert(1)><a href='#x'>%{y}</a>"


def add_bars(live, **spec):
    live.client.upload("bars", bars(), time="Date")
    return live.client.fit("bars", **STATES | spec)


def test_a_dropped_file_leads_to_a_forecast_its_episodes_and_its_report(page, live):
    drop(page, {"bars.csv": bars().write_csv(separator="\t")})
    enter(page, "As of", "2016-06-01")
    expect(page.locator("header")).to_contain_text("next 30 days from 2016-06-01")
    [forecast] = live.client.predict("bars", as_of="2016-06-01").to_dicts()
    near = live.client.neighbors("bars", as_of="2016-06-01")["time"].dt.date().to_list()
    episodes = []
    for day in near:
        episodes += [day] * all(abs(day - other).days >= 30 for other in episodes)
    expect(cells(page, "episodes")).to_have_text(list(map(str, episodes)))
    expect(figure(page, "Forecast")).to_have_text(change(forecast["prediction"]))
    ends = (change(forecast[f"quantile_{level}"]) for level in (0.1, 0.9))
    expect(page.locator(".figures")).to_contain_text(" to ".join(ends))
    assert traces(page, 0)["Analogues"]["x"] == list(map(str, episodes))

    page.reload()  # the URL holds the whole view
    page.get_by_label("Previous bar").click()
    expect(page.get_by_label("As of")).to_have_value("2016-05-31")

    link(page, "Open the report").click()
    headline = live.client.job(live.client.jobs()[0].id).result.verdict.headline
    report = page.frame_locator("iframe")
    expect(report.locator(".verdict h2")).to_have_text(headline)
    expect(report.locator(".verdict")).to_have_css("border-left-width", "6px")
    expect(report.locator(".scatterlayer .trace").first).to_be_attached()
    if page.context.browser.browser_type.name == "chromium":  # Firefox's driver reports no download
        with page.expect_download() as saved:
            press(page, "Save the rows")
        assert {"prediction", "target"} <= set(pl.read_csv(saved.value.path()).columns)


@pytest.mark.parametrize(
    ("step", "ahead", "unit"),
    [("30m", "next 48 x 30-minute bars", "a bar"), ("1mo", "next month", "a month")],
)
def test_the_horizon_and_its_words_suit_the_bars(page, step, ahead, unit):
    times = pl.datetime_range(
        datetime(1900, 1, 31),
        pl.lit(datetime(1900, 1, 31)).dt.offset_by("40d" if step == "30m" else "90y"),
        step,
        eager=True,
    )
    drop(page, {"x.csv": bars(len(times)).with_columns(Date=times).write_csv()})
    expect(page.locator("header")).to_contain_text(ahead)
    setting(page, "target").select_option("Volatility")
    press(page, "Fit")
    expect(page.locator("h1")).to_have_text("x, volatility")
    expect(page.locator(".figures")).to_contain_text(re.compile(rf"% {unit}\d+% a year"))
    setting(page, "target").select_option("Direction")
    press(page, "Fit")
    expect(page.locator(".figures")).to_contain_text(re.compile(r"the base rate is \d+%"))


def test_a_ragged_panel_offers_every_ticker_and_keeps_the_choice(page, live):
    lengths = {"AA": 699, "GE": 700, "GONE": 500}
    rows = [bars(days, days).with_columns(Ticker=pl.lit(name)) for name, days in lengths.items()]
    drop(page, {"p.csv": pl.concat(rows).write_csv()})
    header, entity = page.locator("header"), page.locator("#entity")
    for name, days in reversed(lengths.items()):
        entity.select_option(name)
        expect(header).to_contain_text(f"from {date(2015, 1, 1) + timedelta(days - 1)}")

    forecasts = live.client.predict("p").drop_nulls("prediction").sort("prediction")
    for expected in (forecasts.reverse(), forecasts):
        press(page, "Forecast")
        expect(cells(page, "Every entity")).to_contain_text(expected["entity"].to_list())

    link(page, "GE").click()
    expect(entity).to_have_value("GE")
    enter(page, "As of", "2016-13-01")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    expect(entity.locator("option")).to_have_text(list(lengths))
    enter(page, "As of", "2016-03-01")
    expect(header).to_contain_text("Return of GE, next 30 days from 2016-03-01")

    for typed, words in (("1990-01-01", "This is the first"), ("2030-01-01", "ends on 2016-11-30")):
        enter(page, "As of", typed)
        expect(page.get_by_text(words)).to_be_visible()
        expect(figure(page, "Forecast")).to_be_visible()


def test_each_of_several_outcomes_has_its_forecast_and_verdict(page, live):
    rows = pl.concat(bars(400, seed).with_columns(Ticker=pl.lit(f"T{seed}")) for seed in (1, 2))
    live.client.upload("p", rows, time="Date", entity="Ticker")
    live.client.fit("p", states={"price": "Close"}, horizon=[1, 5])
    result = live.client.backtest("p").result.outcomes[1]
    visit(page, model="p")
    setting(page, "outcome").select_option("Return, 5")
    expect(page.locator("header")).to_contain_text("next 5 days")
    lows = live.client.predict("p").filter(horizon=5)["quantile_0.1"]
    expect(page.locator(".figures")).to_contain_text(change(lows[0]))
    for low in lows:
        expect(page.locator("td", has_text=change(low))).not_to_have_count(0)
    expect(page.locator(".strip")).to_contain_text(result.verdict.range)


def test_a_split_is_asked_about_and_then_leaves_no_mark(page, live):
    clean = bars()
    split = pl.when(pl.col("Date") >= date(2016, 5, 2)).then(4).otherwise(1)
    drop(page, {"s.csv": clean.with_columns(pl.col("Close") / split).write_csv()})
    expect(page.get_by_role("alert")).to_contain_text("2016-05-02")
    page.get_by_label("Those moves are").select_option("Splits: take them out")
    expect(figure(page, "Volatility")).to_be_visible()
    assert live.client.models()[0].spec.states.jumps == "ignore"
    prices = traces(page, 0)["Close"]["y"]
    assert prices[-1] == pytest.approx(clean["Close"][-1] / 4)
    assert prices == pytest.approx((clean["Close"] / 4).to_list(), rel=0.04)


def test_one_click_searches_by_shape_and_a_second_file_is_joined(page, live):
    drop(page, {"bars.csv": bars().write_csv()})
    for _ in range(2):
        press(page, "search by chart shape")
        expect(page.locator("h1")).to_have_text("bars, chart shape")
        assert traces(page, 1)["This date"]["x"][0] <= -59
        visit(page, model="bars")
    assert [one.features for one in live.client.models()][1:] == [["path_60"]]

    months = pl.date_range(date(2014, 1, 1), date(2016, 11, 1), "1mo", eager=True)
    macro = pl.DataFrame({"Date": months, "Close": range(len(months))}).write_csv().encode()
    page.get_by_text("Add a second file").click()
    setting(page, "file").set_input_files({"name": "m.csv", "mimeType": "", "buffer": macro})
    page.get_by_role("checkbox", name="Close").check()
    page.get_by_label("Published later by").fill("10d")
    press(page, "Fit with these")
    expect(page.locator("h1")).to_have_text("bars, with m")
    # On 30 November, the latest is October's figure, out ten days after its month.
    expect(page.locator("tr.query td").last).to_have_text("33published 2016-11-11")


def test_uploads_replace_nothing_and_leave_the_view_alone(page, live):
    model, dataset = add_bars(live), live.client.dataset("bars")
    drop(page, {"bars.csv": bars(400, 1).write_csv(), "bars.txt": bars(400, 2).write_csv()})
    expect(page.locator("h1")).to_have_text("bars-2")
    link(page, "bars.txt is ready").click()
    expect(page.locator("h1")).to_have_text("bars-3")

    waiting = []
    page.route("**/datasets/slow?*", lambda route: waiting.append(route), times=1)
    with page.expect_request("**/datasets/slow?*"):
        drop(page, {"slow.csv": bars(400).write_csv()})
    visit(page, dataset="bars")
    waiting[0].continue_()
    expect(link(page, "slow.csv is ready")).to_be_visible()
    expect(page.locator("h1")).to_have_text("bars")
    page.get_by_label("Dismiss").click()
    assert (live.client.dataset("bars"), live.client.model("bars")) == (dataset, model)


def test_the_lists_keep_up_and_tell_models_apart(page, live, held):
    add_bars(live, k=300, missing="median")
    live.http.post("/v1/models/bars/backtests")
    expect(cells(page, "Models", 4)).to_contain_text("k: 300; missing: median")
    expect(cells(page, "Backtests", 3)).to_contain_text("running")
    held.set()
    expect(cells(page, "Backtests", 3)).to_contain_text(re.compile("done|failed"))
    press(page, "Delete the model bars")
    expect(cells(page, "Models")).to_have_count(0)
    assert live.client.models() == []


def test_a_messages_advice_can_be_followed(page, live):
    visit(page, model="absent")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("There is no model 'absent'")

    days = pl.date_range(date(1990, 1, 1), date(2015, 12, 1), "1mo", eager=True)
    rows = bars(len(days)).with_columns(Date=days, Sent=days, Other=pl.col("Volume") / 7)
    drop(page, {"odd.csv": rows.rename({"Date": "when", "Close": "level"}).write_csv()})
    page.locator(".advised [name=time]").fill("when")
    press(page, "Read it again")
    expect(alert).to_contain_text("The file is stored, but no model was fitted.")
    page.get_by_label("Prices").select_option("level")
    expect(page.get_by_label("Bars ahead")).to_have_value("1")
    page.get_by_text("All settings").click()
    setting(page, "features").fill("return_1, return_200")
    page.get_by_text("All settings").click()
    press(page, "Fit")
    page.locator(".advised [name=missing]").select_option("median")
    press(page, "Fit")
    expect(figure(page, "Forecast")).to_be_visible()
    [model] = live.client.models()
    assert (model.features, model.spec.missing) == (["return_1", "return_200"], "median")


def test_a_job_is_followed_through_an_outage_and_can_be_cancelled(page, live, held):
    add_bars(live)
    visit(page, model="bars")
    press(page, "Run a backtest")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.route("**/analogues?*", lambda route: time.sleep(0.5) or route.continue_(), times=1)
    visit(page, model="bars")  # the job is known long before the view is shown
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("The last run was cancelled.")

    press(page, "Run a backtest")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    expect(page.get_by_text("Trying again")).to_be_visible()
    held.set()
    page.unroute_all()
    expect(link(page, "Open the report")).to_be_visible()


def test_a_short_backtest_leaves_the_full_ones_verdict(page, live):
    add_bars(live)
    full = live.client.backtest("bars").result
    live.client.backtest("bars", start="2016-08-01", end="2016-11-01")
    visit(page, model="bars")
    expect(page.locator(".strip")).to_contain_text(f"Out of sample, {full.start:%F} to")

    link(page, "Open the report").click()
    page.get_by_text("Its settings").click()
    setting(page, "grid.k").fill("5, 10")
    with page.expect_response("**/backtests?*") as reply:
        press(page, "Run it again")
    assert reply.value.json()["request"]["grid"]["k"] == [5, 10]


def test_users_text_stays_text(page, live):
    panel = synthetic_panel(20, 70).with_columns(pl.col("entity") + MARKUP).rename({"size": MARKUP})
    name = "<b>a&b #1?"
    live.client.upload(name, panel, time="time", entity="entity")
    live.client.fit(name, features=["value"], target=MARKUP, horizon=1, target_timing="trailing")
    for place in ({"model": name}, PEERS | {"peers": name, "feature": MARKUP}):
        visit(page, **place)
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".legendtext", has_text=MARKUP).first).to_be_visible()
        expect(page.locator("td", has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, main b, .chart a").count() == 0
    for place in ({}, {"dataset": name}, {"model": name, "as_of": f"`{MARKUP}`"}):
        visit(page, **place)
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main img, main b").count() == 0


def test_on_a_phone_views_open_at_the_top_and_a_swipe_scrolls(phone, live):
    add_bars(live)
    for number in range(25):
        live.client.fit(f"m{number:02}", dataset="bars", **STATES)
    phone.goto(live.url)
    link(phone, "m24").tap()
    expect(phone.locator("h1")).to_have_text("m24")
    assert phone.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 390]

    chart = phone.locator(".chart").first
    chart.evaluate("chart => chart.scrollIntoView({ block: 'center' })")
    before, touch = phone.evaluate("scrollY"), phone.context.new_cdp_session(phone)
    for kind, y in (("Start", 400), ("Move", 360), ("Move", 300), ("Move", 260), ("End", 260)):
        points = [{"x": y - 100, "y": y}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert phone.evaluate("new Promise(requestAnimationFrame).then(() => scrollY)") > before
    assert chart.evaluate("chart => chart.layout.xaxis.autorange")


def test_the_key_is_asked_for_once_and_opens_the_reference_too(page, tmp_path):
    with in_thread(tmp_path, api_key=KEY) as live:
        add_bars(live)
        page.goto(f"{live.url}/#dataset=bars")
        for key, then in (("wrong", "That key is wrong."), (KEY, "How it was read")):
            enter(page, "API key", key)
            expect(page.get_by_text(then)).to_be_visible()
        assert KEY not in page.url

        link(page, "API").click()
        page.locator("[id$=-predict] .opblock-summary-control").click()
        press(page, "Try it out")
        page.locator("[data-param-name=name] input").fill("bars")
        expect(page.locator(".body-param__text")).to_have_value("{}")
        press(page, "Execute")
        expect(page.locator(".live-responses-table")).to_contain_text('"prediction"')

        page.goto(live.url)
        press(page, "Forget the key")
        expect(page.get_by_label("API key")).to_be_visible()

"""The page as a user meets it, against a real server."""

import re
import threading
from urllib.parse import urlencode

import polars as pl
from playwright.sync_api import expect

from lookalike import backtest
from lookalike.peers.demo import SPEC, synthetic_panel
from tests.bars import STATES, bars
from tests.server.live import in_thread

KEY = "a-long-enough-test-key"
MARKUP = "<img src=x onerror=alert(1)><a href='#x'>%{y}</a>"


def drop(page, name, text):
    carried = page.evaluate_handle(
        """([name, text]) => {
            const carried = new DataTransfer();
            carried.items.add(new File([text], name, { type: "application/vnd.ms-excel" }));
            return carried;
        }""",
        [name, text],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": carried})


def figure(page, label):
    return page.locator(f".figures div:has(dt:text-is('{label}')) .value")


def change(value):
    return f"{value:+.2%}".replace("-", "\N{MINUS SIGN}")


def first_cells(page):
    return page.locator("tbody tr:not(.query) td:first-child")


def traces(page, place):
    data = page.locator(".chart").nth(place).evaluate("chart => chart.data")
    return {trace["name"]: trace for trace in data}


def test_a_dropped_file_leads_to_analogues_a_backtest_and_its_report(page, server):
    page.goto(server.url)
    expect(page.get_by_text("Drop a price file")).to_be_visible()
    drop(page, "bars.csv", bars().write_csv(separator="\t"))
    expect(figure(page, "What followed")).to_have_text("\N{EN DASH}")

    page.get_by_label("As of").fill("2016-06-01")
    page.keyboard.press("Enter")
    [forecast] = server.client.predict("bars", as_of="2016-06-01").to_dicts()
    near = server.client.neighbors("bars", as_of="2016-06-01")
    dates = near["time"].dt.to_string("%F").to_list()
    expect(first_cells(page)).to_have_text(dates)
    expect(figure(page, "Forecast")).to_have_text(change(forecast["prediction"]))
    assert traces(page, 0)["Analogues"]["x"] == dates
    fan = traces(page, 1)
    assert change(fan["Mean"]["y"][-1]) == change(forecast["prediction"])
    assert change(fan["Middle 80%"]["y"][-1]) == change(forecast["quantile_0.9"])

    page.reload()  # the URL holds the whole view
    expect(first_cells(page)).to_have_text(dates)
    page.get_by_label("Previous bar").click()
    expect(page.get_by_label("As of")).to_have_value("2016-05-31")

    page.get_by_role("button", name="Run a backtest").click()
    page.get_by_role("link", name="Open the report").click()
    headline = server.client.job(server.client.jobs()[0].id).result.verdict.headline
    report = page.frame_locator("iframe")
    expect(report.locator(".verdict h2")).to_have_text(headline)
    expect(report.locator(".verdict")).to_have_css("border-left-width", "6px")
    expect(report.locator(".scatterlayer .trace").first).to_be_attached()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save the rows").click()
    assert {"prediction", "target"} <= set(pl.read_csv(saved.value.path()).columns)


def test_a_running_backtest_is_found_again_and_can_be_cancelled(page, server, monkeypatch):
    release, run = threading.Event(), backtest.run
    monkeypatch.setattr(backtest, "run", lambda *given: release.wait() and run(*given))
    server.client.upload("bars", bars(), time="Date")
    server.client.fit("bars", **STATES)
    try:
        page.goto(f"{server.url}/#model=bars")
        page.get_by_role("button", name="Run a backtest").click()
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.reload()
        with page.expect_response(lambda reply: reply.request.method == "DELETE"):
            page.get_by_role("button", name="Cancel").click()
    finally:
        release.set()
    expect(page.get_by_role("alert")).to_have_text("The last run was cancelled.")
    expect(page.get_by_role("button", name="Run a backtest")).to_be_visible()


def test_a_dropped_file_replaces_nothing(page, server):
    dataset = server.client.upload("bars", bars(), time="Date")
    model = server.client.fit("bars-2", dataset="bars", **STATES)
    page.goto(server.url)
    drop(page, "bars.csv", bars(60, seed=1).write_csv())
    expect(page.locator("h1")).to_have_text("bars-3")

    page.get_by_role("link", name="data and other settings").click()
    page.get_by_label("Forecast").select_option("Direction")
    page.get_by_role("button", name="Fit").click()
    expect(figure(page, "Forecast")).to_have_text(re.compile("^(up|down)$"))
    assert server.client.dataset("bars") == dataset
    assert server.client.model("bars-2") == model
    assert [one.version for one in server.client.models()] == [1, 1, 1]


def test_errors_are_told_in_words_and_can_be_put_right(page, server):
    page.goto(f"{server.url}/#model=absent")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("There is no model 'absent'")

    drop(page, "odd.csv", bars(300).rename({"Date": "when", "Close": "level"}).write_csv())
    expect(alert).to_contain_text("usual name for times")
    page.get_by_label("time", exact=True).fill("when")
    page.get_by_role("button", name="Read it again").click()
    expect(alert).to_contain_text("The file is stored, but no model was fitted.")
    page.get_by_label("Price").select_option("level")
    page.get_by_role("button", name="Fit").click()

    for date, words in (("soon", "'soon' is not a time"), ("2015-01-09", "There is no forecast")):
        page.get_by_label("As of").fill(date)
        page.keyboard.press("Enter")
        expect(alert).to_contain_text(words)

    page.route("**/v1/**", lambda route: route.abort())
    page.get_by_role("link", name="Models and data").click()
    expect(alert).to_contain_text("The server did not answer.")


def test_a_panel_shows_peers_and_runs_a_study(page, server):
    server.client.upload("panel", synthetic_panel(40, 100), time="time", entity="entity")
    page.goto(server.url)
    page.get_by_role("link", name="Peers").click()
    page.get_by_role("button", name="All").click()
    for name in ("true_mean", "true_volatility"):
        page.get_by_role("checkbox", name=name).uncheck()
    page.get_by_label("A row's return").select_option("trailing")
    page.get_by_role("button", name="Find peers").click()

    own = server.http.post("/v1/datasets/panel/peers", json=SPEC).json()["results"][7]
    page.get_by_label("Entity").select_option(own["entity"])
    expect(first_cells(page)).to_have_text([peer["entity"] for peer in own["peers"]])
    expect(figure(page, "Own mean return")).to_have_text(change(12 * own["own_mean"]))

    page.get_by_role("button", name="Run a peer study").click()
    page.get_by_role("link", name="Open the report").click()
    expect(page.frame_locator("iframe").locator(".verdict h2")).to_contain_text("eers")
    page.get_by_role("link", name="Peers").click()
    expect(first_cells(page)).to_have_count(10)


def test_users_text_stays_text(page, server):
    panel = synthetic_panel(20, 70).with_columns(pl.col("entity") + MARKUP).rename({"size": MARKUP})
    name = "<b>a&b #1?"
    server.client.upload(name, panel, time="time", entity="entity")
    server.client.fit(name, features=["value"], target=MARKUP, horizon=1, target_timing="trailing")
    peers = {"peers": name, "feature": MARKUP, "returns": "return", "returns_timing": "trailing"}
    for place in ({"model": name}, peers):
        page.goto(f"{server.url}/#{urlencode(place)}")
        expect(page.get_by_text("Peers:" if "peers" in place else "version 1")).to_be_visible()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".legendtext", has_text=MARKUP).first).to_be_visible()
        expect(page.locator("td", has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, main b, .chart a").count() == 0


def test_the_key_is_asked_for_once_and_opens_the_reference_too(page, tmp_path):
    with in_thread(tmp_path, api_key=KEY) as live:
        live.client.upload("bars", bars(), time="Date")
        page.goto(f"{live.url}/#dataset=bars")
        for key, then in (("wrong", "That key is wrong."), (KEY, "How it was read")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_text(then)).to_be_visible()
        assert KEY not in page.url

        page.get_by_role("link", name="API").click()
        page.locator("[id$=list_datasets] .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"name": "bars"')

        page.go_back()
        page.get_by_role("button", name="Forget the key").click()
        expect(page.get_by_label("API key")).to_be_visible()

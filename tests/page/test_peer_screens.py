"""The page's peers and studies, against a real server."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from lookalike.peers.demo import SPEC, synthetic_panel
from lookalike.store.jobs import INTERRUPTED
from tests.page.driving import PEERS, add_panel, cells, change, enter, figure, link, press, visit


def test_a_panel_shows_peers_and_keeps_its_studys_verdict(page, live):
    add_panel(live)
    link(page, "Peers").click()
    press(page, "All")
    for name in ("true_mean", "true_volatility"):
        page.get_by_role("checkbox", name=name).uncheck()
    page.get_by_label("A row's return").select_option("trailing")
    press(page, "Find peers")

    own = live.http.post("/v1/datasets/panel/peers", json=SPEC).json()["results"][7]
    page.locator("#entity").select_option(own["entity"])
    expect(figure(page, "Own mean return")).to_have_text(change(12 * own["own_mean"]))
    expect(cells(page, "How alike")).to_have_text([peer["entity"] for peer in own["peers"]])
    enter(page, "As of", "soon")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    enter(page, "As of", "")
    expect(figure(page, "Own mean return")).to_have_text(change(12 * own["own_mean"]))

    press(page, "Run a peer study")
    link(page, "Open the report").click()
    expect(page.frame_locator("iframe").locator(".verdict h2")).to_contain_text("eers")
    page.go_back()
    press(page, "Find peers")
    expect(link(page, "Open the report")).to_be_visible()


def test_a_verdict_is_only_of_this_data_and_these_settings(page, live):
    for name in ("panel", "other"):
        add_panel(live, name)
    live.client.peer_study("panel", **SPEC, lags={"size": 1}, own_weight=0.5)
    [job], strip = live.client.jobs(), page.locator(".strip")
    visit(page, peers="panel", study=job.id)
    expect(page.locator("header")).to_contain_text("lags: size=1 · own_weight: 0.5")
    page.get_by_label("Peers", exact=True).fill("4")
    press(page, "Find peers")
    expect(cells(page, "How alike")).to_have_count(4)
    expect(page.locator("header")).to_contain_text("lags: size=1 · own_weight: 0.5")

    same = PEERS | {"lags": "size=1", "own_weight": 0.5}
    visit(page, **same | {"feature": SPEC["features"][::-1]})
    expect(strip).to_contain_text("Out of sample")
    for other in (PEERS, same | {"k": 5}, same | {"peers": "other"}):
        visit(page, **other, study=job.id)
        expect(strip).to_contain_text("Not tested yet")
    live.http.delete("/v1/datasets/panel")
    add_panel(live, seed=1)
    visit(page, **same)
    expect(strip).to_contain_text("Not tested yet")
    live.http.delete(f"/v1/jobs/{job.id}")
    visit(page, **same, study=job.id)
    expect(cells(page, "How alike")).to_have_count(10)


def test_a_study_that_starts_late_stays_with_its_own_panel(page, live):
    for name in ("panel", "other"):
        add_panel(live, name)
    waiting = []
    page.route("**/peer-studies?", lambda route: waiting.append(route), times=1)
    visit(page, **PEERS)
    press(page, "Run a peer study")
    visit(page, **PEERS | {"peers": "other"})
    address = page.url
    with page.expect_response("**/peer-studies?"):
        waiting[0].continue_()
    expect(page.locator(".strip")).to_contain_text("Not tested yet")
    assert (page.url, [job.dataset for job in live.client.jobs()]) == (address, ["panel"])


def test_peers_take_characteristics_from_a_second_dataset(page, live):
    rows, keys = synthetic_panel(25, 100), {"time": "time", "entity": "entity"}
    live.client.upload("panel", rows.select(*keys, "return"), **keys)
    live.client.upload("accounts", rows.select(*keys, "size", "value"), **keys)
    visit(page, peers="panel")
    page.get_by_label("A row's return").select_option("trailing")
    page.get_by_label("Add characteristics from").select_option("accounts")
    page.get_by_role("checkbox", name="size").check()
    press(page, "Find peers")
    press(page, "Run a peer study")
    expect(link(page, "Open the report")).to_be_visible()
    visit(page, **dict(parse_qsl(urlsplit(page.url).fragment)))
    expect(link(page, "Open the report")).to_be_visible()
    expect(page.locator("header")).to_contain_text("with accounts")


def test_an_interrupted_study_runs_again_with_its_settings(page, live, held):
    add_panel(live)
    first = live.http.post("/v1/datasets/panel/peer-studies", json=SPEC | {"k": [4, 8]}).json()
    visit(page, report=first["id"])
    stopped = first | {"state": "failed", "error": INTERRUPTED.model_dump()}  # as after a restart
    page.route(f"**/jobs/{first['id']}?", lambda route: route.fulfill(json=stopped))
    expect(page.get_by_role("alert")).to_contain_text("interrupted")
    held.set()
    press(page, "Run it again")
    expect(page.locator("iframe")).to_be_visible()
    assert [job["request"] for job in live.http.get("/v1/jobs").json()] == [first["request"]] * 2

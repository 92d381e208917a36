"""A headless browser, a server and a tab that a module's tests share."""

import os
import shutil
import threading
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from lookalike import backtest, peers
from tests.page.driving import visit
from tests.server.live import in_thread

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ("gpu", "quic", "background-networking", "component-update", "sync")
_PATIENCE_MS = 120_000  # the first test on a machine may have to compile the kernels

# Plotly offers a stylesheet for maps, which are never drawn, and the page's policy refuses it.
_WATCH_POLICY = """addEventListener("securitypolicyviolation", (event) => {
  const { effectiveDirective: rule, blockedURI, sourceFile } = event;
  if (rule === "style-src-elem" && sourceFile.match(/plotly|about/)) return;
  console.error(`Policy: ${rule} ${blockedURI} in ${sourceFile}`);
})"""


# Not for the session: Playwright keeps an event loop running, where `asyncio.run` would fail.
@pytest.fixture(scope="module")
def browser():
    is_firefox = os.environ.get("TEST_BROWSER") == "firefox"
    names = ("firefox-esr", "firefox") if is_firefox else _NAMES
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        pytest.skip(f"The page's tests need {names[0]} on PATH; on Debian, apt install it.")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        if is_firefox:
            yield playwright.firefox.launch(executable_path=found, channel="moz-firefox")
        else:
            flags = [f"--disable-{name}" for name in _FLAGS]
            yield playwright.chromium.launch(executable_path=found, args=flags)


@contextmanager
def _watched(browser, **options):
    """A tab, and a list of its script errors, policy violations and requests to other hosts."""
    faults, options = [], {"viewport": {"width": 1280, "height": 900}, **options}
    with browser.new_context(**options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.add_init_script(_WATCH_POLICY)
        tab = context.new_page()
        # Firefox repeats as errors the refusals that `_WATCH_POLICY` judges.
        tab.on("pageerror", lambda error: "Content-Security" in error.stack or faults.append(error))
        tab.on("console", lambda line: line.text.startswith("Policy:") and faults.append(line.text))
        own = ("http://127.0.0.1:", "blob:", "data:")
        tab.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab, faults


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture(scope="module")
def _tab(browser, live):
    with _watched(browser) as (tab, faults):
        tab.goto(live.url)
        yield tab, faults


@pytest.fixture
def page(_tab, live):
    """At the start of an empty server. Loading Plotly takes longer than most tests do."""
    tab, faults = _tab
    faults.clear()
    for job in live.client.jobs():
        for _ in range(2):  # the first only cancels one that has not ended
            live.http.delete(f"/v1/jobs/{job.id}")
    for kind in ("models", "datasets"):
        for one in live.http.get(f"/v1/{kind}").json():
            live.http.delete(f"/v1/{kind}/{quote(one['name'])}")
    if not tab.url.startswith(f"{live.url}/#"):
        tab.goto(f"{live.url}/#")
    visit(tab)
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    assert faults == []


@pytest.fixture
def phone(browser, page):
    """A second tab, once `page` has emptied the server."""
    if browser.browser_type.name != "chromium":
        pytest.skip("Only Chromium can be sent a swipe.")
    size = {"width": 390, "height": 700}
    with _watched(browser, viewport=size, has_touch=True, is_mobile=True) as (tab, faults):
        yield tab
    assert faults == []


@pytest.fixture
def held(monkeypatch):
    """Backtests and studies wait until this event is set."""
    release = threading.Event()
    for module, name in ((backtest, "run"), (peers, "study")):
        run = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, run=run, **k: release.wait() and run(*a, **k))
    yield release
    release.set()

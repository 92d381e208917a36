"""One headless Chromium for all the tests, and a fresh tab for each."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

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
    found = next(filter(None, map(shutil.which, _NAMES)), None)
    if found is None:
        pytest.skip("The page's tests need chromium on PATH; on Debian, apt install chromium.")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _FLAGS]
        yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a policy violation, or a request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.add_init_script(_WATCH_POLICY)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: line.text.startswith("Policy:") and faults.append(line.text))
        own = ("http://127.0.0.1:", "blob:", "data:")
        tab.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield tab
    assert faults == []

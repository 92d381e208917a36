"""What a user does on the page, and what they read off it."""

from urllib.parse import urlencode

from playwright.sync_api import expect

from lookalike.peers.demo import SPEC, synthetic_panel

PEERS = {"peers": "panel", "feature": SPEC["features"], "returns": "return"}
PEERS |= {"returns_timing": "trailing"}
_FILES = """(files) => {
    const carried = new DataTransfer();
    for (const [name, text] of Object.entries(files)) {
        carried.items.add(new File([text], name, { type: "application/vnd.ms-excel" }));
    }
    document.querySelector("main").dispatchEvent(
        new DragEvent("drop", { dataTransfer: carried, bubbles: true, cancelable: true }),
    );
}"""


def drop(page, files):
    """`files` maps names to text."""
    page.evaluate(_FILES, files)


def visit(page, **place):
    """Follows a link within the page, and waits for its view."""
    page.evaluate(
        """(hash) => new Promise((resolve) => {
            addEventListener("hashchange", resolve, { once: true });
            if (hash === location.hash.slice(1)) dispatchEvent(new Event("hashchange"));
            else location.hash = hash;
        }).then(() => null)""",
        urlencode(place, doseq=True),
    )
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def enter(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def setting(page, name):
    return page.locator(f"[name='{name}']")


def figure(page, label):
    return page.locator(f".figures div:has(dt:text-is('{label}')) .value")


def change(value):
    return f"{value:+.2%}".replace("-", "\N{MINUS SIGN}")


def cells(page, title, column=1):
    """Of the table in the section with that title."""
    rows = page.locator(f"section:has(> h2:text('{title}')) tbody tr:not(.query)")
    return rows.locator(f"td:nth-child({column})")


def traces(page, place):
    data = page.locator(".chart").nth(place).evaluate("chart => chart.data")
    return {trace["name"]: trace for trace in data}


def add_panel(live, name="panel", seed=0, **options):
    panel = synthetic_panel(25, 100, seed=seed)
    live.client.upload(name, panel, time="time", entity="entity", **options)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)

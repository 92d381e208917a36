"""The page that every report fills in: a verdict, key figures, then sections of charts and tables.

Everything given here is plain text, and the template escapes it.
"""

import base64
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from lookalike import __version__
from lookalike.report.charts import Chart
from lookalike.specs.backtests import Verdict

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lookalike.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Cell:
    """A table cell with a tone: `good`, `bad` or none."""

    text: str
    tone: str = ""


@dataclass(frozen=True)
class TextTable:
    """The first `text_columns` are set left and may wrap; the others are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int = 1


@dataclass(frozen=True)
class Section:
    """Its charts stand side by side, above its tables. `note` says how to read them."""

    title: str
    note: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[TextTable] = ()


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    verdict: Verdict
    figures: Sequence[Figure]
    sections: Sequence[Section]


def to_html(page: Report) -> str:
    """One document that loads nothing and may run no script but its own."""
    template, (allowed, _) = _TEMPLATES.get_template("page.html"), policy_sources()
    parts = {"scripts": _scripts(), "style": _own("page.css"), "allowed": allowed}
    return template.render(page=page, version=__version__, **parts)


@functools.cache
def policy_sources() -> tuple[str, str]:
    """What a Content-Security-Policy must allow for a report's scripts, and for its styles."""
    # Plotly adds an empty style element, then fills it through the object model.
    return _hashes(_scripts()), _hashes([_own("page.css"), ""])


@functools.cache
def _scripts() -> list[str]:
    return [get_plotlyjs(), _own("charts.js")]


def _own(name: str) -> str:
    return files("lookalike.report").joinpath("templates", name).read_text("utf-8")


def _hashes(texts: Sequence[str]) -> str:
    digests = (hashlib.sha256(text.encode()).digest() for text in texts)
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)

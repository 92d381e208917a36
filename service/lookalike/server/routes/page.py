"""The web page, the API's reference page, and the files that they load. None needs a key."""

import functools
from importlib.util import find_spec
from pathlib import Path

from fastapi import Request, Response
from fastapi.staticfiles import StaticFiles

from lookalike.errors import NotFoundError
from lookalike.server.routing import new_router

router = new_router("", "page")

_OWN = Path(__file__).parents[1] / "page"
_BORROWED = {
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
    "swagger-ui.js": ("fastapi_swagger", "resources/swagger-ui-bundle.js"),
    "swagger-ui.css": ("fastapi_swagger", "resources/swagger-ui.css"),
    "report.css": ("lookalike.report", "templates/page.css"),
    "theme.json": ("lookalike.report", "templates/theme.json"),
}
_FILES = StaticFiles()  # for its answers to conditional requests


@router.get("/", include_in_schema=False)
def page(request: Request) -> Response:
    from lookalike.report.page import policy_sources  # deferred: it loads Jinja and Plotly

    # A report in a frame inherits this policy, so the report's own script and style are named.
    return _document(request, "index.html", *policy_sources())


@router.get("/docs", include_in_schema=False)
def docs(request: Request) -> Response:
    return _document(request, "docs.html", "", "")


@router.get("/static/{name}", include_in_schema=False)
def static(request: Request, name: str) -> Response:
    if name not in _assets():
        raise NotFoundError(f"The page has no file {name[:80]!r}; reload it.")
    return _file(request, _assets()[name])


def _document(request: Request, name: str, scripts: str, styles: str) -> Response:
    reply = _file(request, _OWN / name)
    reply.headers["Content-Security-Policy"] = (
        f"default-src 'none'; script-src 'self' {scripts}; style-src 'self' {styles}; "
        "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return reply


def _file(request: Request, path: Path) -> Response:
    reply = _FILES.file_response(path, path.stat(), request.scope)
    reply.headers.update({"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"})
    return reply


@functools.cache
def _assets() -> dict[str, Path]:
    own = {path.name: path for path in _OWN.iterdir() if path.suffix != ".html"}
    return own | {name: _folder(package) / path for name, (package, path) in _BORROWED.items()}


def _folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec
    assert spec.origin
    return Path(spec.origin).parent

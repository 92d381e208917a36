"""The ASGI application."""

import functools

from fastapi import FastAPI
from starlette.types import ASGIApp

import lookalike
from lookalike.server import metrics, problems
from lookalike.server.guard import Guard
from lookalike.server.keys import Keys
from lookalike.server.lifetime import Lifetime
from lookalike.server.observer import Observer
from lookalike.server.openapi import Schema, complete
from lookalike.server.routes import ROUTERS
from lookalike.server.service import Service


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        return Observer(super().build_middleware_stack(), self.state.metrics)

    def openapi(self) -> Schema:
        return self._document

    @functools.cached_property
    def _document(self) -> Schema:
        return complete(super().openapi())


def create_app(service: Service, keys: Keys | None) -> FastAPI:
    app = _App(
        title="Lookalike",
        summary=lookalike.__doc__,
        version=lookalike.__version__,
        # The stock pages would run a CDN's script with the server's origin.
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = service
    app.state.metrics = metrics.Metrics(service)
    app.add_middleware(Lifetime, service)
    app.add_middleware(Guard, keys, service.settings.max_requests)
    problems.install(app)
    for router in (*ROUTERS, metrics.router):
        app.include_router(router)
    return app

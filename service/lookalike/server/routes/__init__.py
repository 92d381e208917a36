"""The routes, a file per resource. They parse, call the store and shape the reply."""

from lookalike.server.routes import (
    analogues,
    datasets,
    health,
    jobs,
    models,
    page,
    peers,
    predictions,
    uploads,
)

# Matched in this order, so the busiest comes first.
ROUTERS = (
    predictions.router,
    analogues.router,
    models.router,
    datasets.router,
    peers.router,
    jobs.router,
    uploads.router,
    health.router,
    page.router,
)

"""Every operation of /docs, sent as Swagger UI fills it in: defaults, and the first example."""

from lookalike.peers.demo import synthetic_panel
from tests.bars import bars

_REQUIRED = {"keep": 1, "offset": 0, "size": 1}  # what the form makes the user type


def prefilled(operation, schemas):
    query = {
        one["name"]: _REQUIRED[one["name"]] if one.get("required") else one["schema"]["default"]
        for one in operation.get("parameters", [])
        if one["in"] == "query" and (one.get("required") or "default" in one["schema"])
    }
    if "requestBody" not in operation:
        return {"params": query}
    kind, body = next(iter(operation["requestBody"]["content"].items()))
    if kind != "application/json":
        return {"params": query, "content": b"x"}
    name = body["schema"].get("$ref", "").rpartition("/")[2]
    return {"params": query, "json": body.get("example") or schemas[name]["examples"][0]}


def restore(server):
    """What the examples speak of."""
    server.client.upload("spx", bars().drop("Volume"), time="Date", replace=True)
    server.client.fit("spx", states={"price": "Close"}, horizon=5, k=5)


def test_every_operation_runs_with_its_defaults(server):
    server.client.upload("panel", synthetic_panel(25, 100), time="time", entity="entity")
    restore(server)
    server.client.backtest("spx")
    document, [job] = server.http.get("/openapi.json").json(), server.client.jobs()
    operations = [
        (m, path, one) for path, all in document["paths"].items() for m, one in all.items()
    ]
    assert len(operations) > 25
    failures = {}
    for method, path, operation in sorted(operations, key=lambda one: one[0] == "delete"):
        is_upload = (method, path) == ("put", "/v1/datasets/{name}")
        name = "panel" if "peer" in path else "new" if is_upload else "spx"
        version = server.client.model("spx").version
        url = path.format(name=name, version=version, id=job.id, upload="a" * 32)
        reply = server.http.request(
            method, url, **prefilled(operation, document["components"]["schemas"])
        )
        if not reply.is_success:
            failures[method, path] = reply.json()["detail"]
        if method == "delete":
            restore(server)
    assert failures == {}

import io
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from lookalike import tables
from lookalike.specs.predictions import NeighborsReply, PredictReply
from tests.bars import STATES, bars

CSV = "x,y\n0,2\n2,4\n10,100\n"
READERS = {
    tables.JSON: pl.read_json,
    tables.CSV: pl.read_csv,
    tables.PARQUET: pl.read_parquet,
    tables.ARROW: pl.read_ipc_stream,
}


@pytest.fixture
def http(server):
    server.http.put("/v1/datasets/a", content=CSV).raise_for_status()
    spec = {"dataset": "a", "features": ["x"], "target": "y", "k": 2}
    server.http.put("/v1/models/a", json=spec).raise_for_status()
    return server.http


def test_health_names_the_engine_and_the_device(server):
    health = server.http.get("/health").json()
    assert health["status"] == "ok"
    assert (health["reason"] is None) <= (health["device"] != "cpu")


def test_three_rows_give_the_means_of_their_nearest(http):
    for k, expected in ((1, 2), (2, 3), (3, 106 / 3)):
        reply = http.post("/v1/models/a/predict", json={"queries": [{"x": 1}], "k": k}).json()
        assert (reply["model"], reply["version"], reply["device"]) == ("a", 1, "cpu")
        assert reply["results"][0]["prediction"] == pytest.approx(expected)


def test_replies_fit_their_published_schemas(server):
    server.client.upload("b", bars(), time="Date")
    server.client.fit("b", **STATES)
    for route, model in (("predict", PredictReply), ("neighbors", NeighborsReply)):
        for body in (b"", b'{"as_of": "2016-06-01"}', b'{"as_of": "2015-01-03"}'):
            reply = server.http.post(f"/v1/models/b/{route}", content=body)
            assert len(model.model_validate_json(reply.content, extra="forbid").results) == 1


def test_rows_come_in_each_format_and_in_pages(http):
    for media_type, read in READERS.items():
        reply = http.get("/v1/datasets/a/rows?offset=1&limit=1", headers={"Accept": media_type})
        assert reply.headers["content-type"].startswith(media_type)
        assert read(io.BytesIO(reply.content)).rows() == [(2, 4)]
    liked = {"Accept": "application/json;q=0.5, text/*"}
    assert http.get("/v1/datasets/a/rows", headers=liked).text.startswith("x,y")
    assert len(http.get("/v1/datasets/a/rows").json()) == 3


@pytest.mark.parametrize("media_type", [tables.ARROW, tables.PARQUET])
def test_bulk_queries_are_answered_in_the_format_asked_for(http, media_type):
    body = tables.write(pl.DataFrame({"x": [1.0, 9.0]}), media_type)
    sent = {"url": "/v1/models/a/predict?k=1", "content": body}
    reply = http.post(**sent, headers={"Content-Type": media_type, "Accept": media_type})
    assert READERS[media_type](reply.content)["prediction"].to_list() == [2, 100]
    assert reply.headers["lookalike-version"] == "1"
    reply = http.post(**sent, headers={"Content-Type": media_type})
    assert [result["prediction"] for result in reply.json()["results"]] == [2, 100]


BAD_REQUESTS = [
    ("POST /v1/models/a/predict", '{"queries": [{"x": NaN}]}', 422, "'x'"),
    ("POST /v1/models/a/predict", '{"queries": [[1]], "k": NaN}', 422, "k:"),
    ("POST /v1/models/a/predict", '{"queries": [[1]], "k": 0}', 422, "k:"),
    ("POST /v1/models/a/predict", '{"queries": [[1]], "k": 4}', 422, "k=4"),
    ("POST /v1/models/a/predict", '{"querys": [[1]]}', 422, "did you mean 'queries'"),
    ("POST /v1/models/a/predict", '{"queries": [[1]], "version": 2}', 404, "no version 2"),
    ("POST /v1/models/a/predict", '{"queries": ' + "[" * 5000, 422, "not valid JSON"),
    ("POST /v1/models/a/predict", "[]", 422, "The body"),
    ("POST /v1/models/a/predict?k=1", '{"queries": [[1]]}', 422, "JSON body"),
    ("POST /v1/models/b/predict", "{}", 404, "no model 'b'"),
    ("POST /v1/models/a/refit", '{"features": ["z"]}', 422, "'z'"),
    ("PUT /v1/models/b", '{"features": ["x"], "target": "y"}', 422, "'dataset'"),
    ("PUT /v1/models/b", '{"dataset": "c", "features": ["x"], "target": "y"}', 404, "'c'"),
    ("PUT /v1/datasets/a", CSV, 409, "replace=true"),
    ("PUT /v1/datasets/b", "x,y\n", 422, "no rows"),
    ("PUT /v1/datasets/b?tim=x", CSV, 422, "did you mean 'time'"),
    ("PUT /v1/datasets/b?time=x&time=y", CSV, 422, "repeated"),
    ("PUT /v1/datasets/b?known_after=soon", CSV, 422, "not a span"),
    ("PUT /v1/datasets/b?time=t", "t,x\n2020-01-01,1\n2020-01-01,2\n", 422, "2020-01-01"),
    ("PUT /v1/datasets/%00", CSV, 422, "cannot be a name"),
    ("POST /v1/datasets/a/rows", "x,z\n1,2\n", 422, "'z'"),
    ("GET /v1/datasets?all=1", "", 422, "'all'"),
    ("GET /v1/datasets/a/rows?limit=-1", "", 422, "limit"),
    (f"GET /v1/models/a/versions/{10**30}", "", 404, "no version"),
    ("DELETE /v1/models/a/versions", "", 422, "'keep' is required"),
    ("DELETE /v1/models/a/versions/0", "", 404, "no version 0"),
    ("GET /v2", "", 404, "openapi.json"),
    ("PATCH /v1/models/a", "", 405, "PATCH"),
]


def test_bad_requests_get_a_problem_naming_the_cause_and_change_nothing(http):
    before = http.get("/v1/datasets").json(), http.get("/v1/models").json()
    for request, body, status, cause in BAD_REQUESTS:
        reply = http.request(*request.split(), content=body)
        assert reply.headers["content-type"] == "application/problem+json", request
        problem = reply.json()
        assert reply.status_code == problem["status"] == status, problem
        assert cause in problem["detail"]
    assert (http.get("/v1/datasets").json(), http.get("/v1/models").json()) == before


def test_only_the_first_of_many_bad_items_is_looked_at(http):
    detail = http.post("/v1/models/a/predict", json={"queries": [1] * 1000}).json()["detail"]
    assert ("queries.0" in detail, "queries.1" in detail) == (True, False)


def test_a_fault_is_a_problem_that_reveals_nothing(server, monkeypatch):
    monkeypatch.setattr(server.service.store.models, "all", lambda: {}["secret"])
    reply = server.http.get("/v1/models")
    assert (reply.status_code, reply.json()["status"]) == (500, 500)
    assert "secret" not in reply.text


def test_names_stay_names(server, tmp_path):
    for name in ("^GSPC", "..\\up", "a b?#%2F", "日経", "catalogue.sqlite"):
        assert server.client.upload(name, CSV.encode()).name == name
        assert server.client.rows(name).height == 3
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_predictions_during_appends_and_refits_never_fail_or_mix_versions(server):
    client = server.client
    client.upload("n", [{"x": 1, "y": 1}])
    client.fit("n", features=["x"], target="y", k=1, scaler="none")

    def write():
        for number in range(2, 25):
            client.append("n", [{"x": number, "y": number}])
            client.refit("n")
            client.prune("n", keep=1)

    with ThreadPoolExecutor(1) as pool:
        writing, seen = pool.submit(write), []
        while not (writing.done() and seen):
            reply = server.http.post("/v1/models/n/predict", json={"queries": [[99]] * 3}).json()
            assert {result["prediction"] for result in reply["results"]} == {reply["version"]}
            seen.append(reply["version"])
    writing.result()
    assert seen == sorted(seen)


def test_openapi_types_every_body_and_resolves_every_reference(server):
    text = server.http.get("/openapi.json").text
    schemas = json.loads(text)["components"]["schemas"]
    references = {part.partition('"')[0] for part in text.split('"$ref":"')[1:]}
    assert references == {f"#/components/schemas/{name}" for name in schemas}
    assert all(schemas[name]["examples"] for name in ("ModelSpec", "PredictRequest"))

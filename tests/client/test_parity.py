"""The same call in process and through a server gives the same table or the same exception."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from lookalike import Model
from lookalike.errors import InvalidInputError, LookalikeError
from tests.bars import STATES, bars
from tests.server.live import in_thread

PLAIN = {"features": ["a", "b"], "target": "y", "horizon": 1, "target_timing": "forward", "k": 3}
_random = np.random.default_rng(1)
TABLE = bars(60).select("Date", a=_random.normal(size=60), b=_random.normal(size=60), y="Close")
QUERIES = pl.DataFrame({"b": [0.5, -1.0], "a": [0.1, 0.2]})
KINDS = {
    pl.DataFrame: lambda frame: frame,
    pd.DataFrame: lambda frame: frame.to_pandas(),
    pa.Table: lambda frame: frame.to_arrow(),
    np.ndarray: lambda frame: frame.to_numpy(structured=True),
    list: lambda frame: frame.to_dicts(),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("data")) as live:
        live.client.upload("plain", TABLE, time="Date")
        live.client.fit("plain", **PLAIN)
        yield live.client


@pytest.fixture
def model():
    return Model(**PLAIN).fit(TABLE, time="Date")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_is_read_alike(client, model, kind):
    data = KINDS[kind](TABLE)
    client.upload("kind", data, time="Date", replace=True)
    assert_frame_equal(client.rows("kind"), model.rows())
    assert_frame_equal(Model(**PLAIN, output="polars").fit(data, time="Date").rows(), model.rows())
    assert isinstance(Model(**PLAIN).fit(data, time="Date").predict(), kind)


@pytest.mark.parametrize("method", ["predict", "neighbors"])
@pytest.mark.parametrize("kind", KINDS)
def test_results_are_the_kind_that_the_queries_were(client, model, kind, method):
    as_of = ["2015-02-01", "2015-02-20"]
    local = getattr(model, method)(KINDS[kind](QUERIES), as_of=as_of)
    remote = getattr(client, method)("plain", KINDS[kind](QUERIES), as_of=as_of)
    assert type(local) is type(remote) is kind
    assert repr(local) == repr(remote)
    column = "prediction" if method == "predict" else "target"
    values = [row[column] for row in local] if kind is list else list(np.asarray(local[column]))
    assert values == getattr(model, method)(QUERIES, as_of=as_of)[column].to_list()


@pytest.mark.parametrize(
    ("queries", "as_of"),
    [
        (np.array([[0.1, 0.5]]), "2015-02-01"),
        (np.array([0.1, 0.5], np.float32), np.datetime64("2015-02-01", "ns")),
        ([[0.1, np.float64(0.5)]], pd.Timestamp("2015-02-01")),
        ({"a": 0.1, "b": 0.5}, np.array(["2015-02-01"], "datetime64[ns]")),
        ({"a": [0.1], "b": [0.5]}, pd.DatetimeIndex(["2015-02-01"])),
        (pd.Series({"a": 0.1, "b": 0.5}), "2015-02-01"),
        (np.array([[0.1, 0.5]]), np.array(["2015-02-01"], "datetime64[D]")),
        (QUERIES.head(1).with_columns(as_of=pl.date(2015, 2, 1)), None),
    ],
)
def test_every_way_to_write_a_query_means_the_same(client, model, queries, as_of):
    [expected] = model.predict([[0.1, 0.5]], as_of="2015-02-01", k=2)
    assert expected["prediction"] != model.predict([[0.1, 0.5]], k=2)[0]["prediction"]
    k = np.int64(2)
    for result in (
        model.predict(queries, as_of=as_of, k=k),
        client.predict("plain", queries, as_of=as_of, k=k),
    ):
        first = result[0]["prediction"] if isinstance(result, list) else result["prediction"][0]
        assert first == expected["prediction"]


def test_a_whole_life_matches(client):
    history = bars().to_pandas().set_index("Date").rename_axis(None)
    model = Model(**STATES, output="polars").fit(history[:-1])
    assert client.upload("life", history[:-1]).time == "time"
    client.fit("life", **STATES)
    assert client.append("life", history[-2:]).added == model.append(history[-2:]).added == 1
    assert_frame_equal(client.predict("life"), model.predict())
    for changes in ({}, {"target": "forward_direction"}, {"cutoff": "2016-06-01", "k": 3}):
        assert client.refit("life", **changes).rows == model.refit(**changes).summary.rows
        for as_of in (None, "2016-05-01", "2015-01-02"):
            assert_frame_equal(client.predict("life", as_of=as_of), model.predict(as_of=as_of))
            assert_frame_equal(client.neighbors("life", as_of=as_of), model.neighbors(as_of=as_of))
    assert model.neighbors()["query"].to_list() == [0, 0, 0]
    assert model.neighbors(as_of="2015-01-02")["reason"].is_not_null().to_list() == [True]


def test_a_file_with_two_readings_is_invalid_input_through_a_server_too(client):
    with pytest.raises(InvalidInputError, match="date_order"):
        client.upload("doubt", b"Date,x\n01/02/2020,1\n", time="Date")


def test_each_class_among_the_neighbors_has_a_column_of_probabilities():
    rows = [{"x": x, "y": y} for x, y in enumerate("aabcc")]
    result = Model(features=["x"], target="y", k=2).fit(rows).predict([[0], [1.6]])
    assert [(row["probability_a"], row["probability_b"]) for row in result] == [(1, 0), (0.5, 0.5)]


def test_pandas_forecasts_keep_the_index_of_their_queries(client, model):
    queries = TABLE.to_pandas().set_index("Date")[["a", "b"]].tail(3)
    for result in (model.predict(queries), client.predict("plain", queries)):
        assert result.index.equals(queries.index)
        assert {"quantile_0.1", "quantile_0.9", "version", "device"} <= set(result.columns)


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("predict", {"queries": [{"a": float("nan"), "b": 1}]}, "'a'"),
        ("predict", {"queries": QUERIES.with_columns(b=float("nan"))}, "'b'"),
        ("predict", {"queries": QUERIES.drop("a")}, "'a'"),
        ("predict", {"queries": np.zeros((1, 3))}, "3"),
        ("predict", {"queries": QUERIES, "k": 0}, "k:"),
        ("neighbors", {"queries": QUERIES, "k": 1000}, "k=1"),
        ("predict", {"queries": QUERIES, "as_of": ["2015-02-01"]}, "as_of"),
        ("predict", {"as_of": "soon"}, "'soon'"),
        ("predict", {"queries": 3}, "not a table"),
        ("refit", {"features": ["c"]}, "'c'"),
        ("refit", {"horizon": None}, "horizon"),
        ("refit", {"scalar": "robust"}, "did you mean 'scaler'"),
        ("append", {"data": TABLE.head(1).with_columns(y=0.0)}, "overwrite"),
        ("append", {"data": TABLE.clear()}, "no rows"),
        ("append", {"data": "no such file.csv"}, "cannot be read"),
        ("rows", {"limit": -1}, "limit"),
    ],
)
def test_errors_match(client, model, method, arguments, cause):
    with pytest.raises(LookalikeError, match=cause) as local:
        getattr(model, method)(**arguments)
    with pytest.raises(LookalikeError) as remote:
        getattr(client, method)("plain", **arguments)
    assert remote.type is local.type
    assert str(remote.value).replace("dataset 'plain'", "the dataset") == str(local.value)


def test_corrections_and_a_missed_refit_match(server):
    frame, client = bars(), server.client
    model = Model(**STATES).fit(frame.head(600), time="Date")
    client.upload("m", frame.head(600), time="Date")
    client.fit("m", **STATES)
    more = frame.tail(100).with_columns(Note=1.0)
    for call, arguments, options in [
        ("append", [more], {"add_columns": True}),
        ("delete_rows", [], {"start": "2015-02-01", "end": "2015-02-02"}),
        ("clear_cells", ["Note"], {"row": [696, 697]}),
    ]:
        local = getattr(model, call)(*arguments, **options).model_dump()
        assert (
            local.items() <= getattr(client, call)("m", *arguments, **options).model_dump().items()
        )
    assert_frame_equal(client.rows("m"), model.rows())
    assert (model.rows().height, model.rows()["Note"].count()) == (698, 98)
    stale = model.predict(as_of="2016-11-30")
    assert_frame_equal(client.predict("m", as_of="2016-11-30"), stale)
    assert (stale["prediction"][0], "refit" in stale["reason"][0]) == (None, True)
    assert model.refit().predict(as_of="2016-11-30")["reason"][0] is None

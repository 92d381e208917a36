"""Small tables and random specs for the forecasting tests."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from lookalike import forecast
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.tables import from_frame

BACKEND = Backend(device="cpu")
START = datetime(1969, 11, 20)
FEATURES = ["a", "b", "c"]
FORWARD = {"horizon": 1, "target_timing": "forward"}


def day(number):
    return START + timedelta(days=int(number))


def days(count):
    return [day(number) for number in range(count)]


def fit(data, cutoff=None, cache=None, **spec):
    """A model of `data`, whose columns "time" and "entity", if it has them, play those parts."""
    frame = pl.DataFrame(data, infer_schema_length=None, strict=False)
    options = ReadOptions(**{name: name for name in ("time", "entity") if name in frame.columns})
    if "states" not in spec:
        spec = {"features": ["x"], "target": "y", "k": 1} | spec
    table = from_frame(frame, options)
    return forecast.fit(table, ModelSpec(**spec), BACKEND, cache or Cache(), cutoff)


def predict(fitted, *args, **kwargs):
    return json.loads(forecast.predict(fitted, *args, **kwargs).json())


def neighbors(fitted, *args, **kwargs):
    results = json.loads(forecast.neighbors(fitted, *args, **kwargs).json())
    return [result["neighbors"] for result in results]


def rows_of(fitted, query, **kwargs):
    return [neighbor["row"] for neighbor in neighbors(fitted, [query], **kwargs)[0]]


def panel(rng, length=45, entities=("b", "A", "é", "a")):
    """Shuffled rows of entities that list late, pause and delist, with holes and uneven labels."""
    clock = np.cumsum(rng.integers(1, 4, length))
    holes = rng.choice([0, 0.05])
    rows = []
    for entity in entities:
        first, last = rng.integers(0, length // 4), rng.integers(length // 2, 3 * length // 2)
        for tick in clock[first:last][rng.random(length)[first:last] > 0.15]:
            cells = dict(
                zip([*FEATURES, "y"], rng.normal(0, [1, 10, 0.1, 1]).tolist(), strict=True)
            )
            rows.append(
                {name: None if rng.random() < holes else cell for name, cell in cells.items()}
                | {"time": day(tick), "entity": entity, "kind": str(rng.choice(["p", "q", "r"]))}
                | {"end": day(tick + rng.integers(0, 12)) if rng.random() > 0.05 else None}
                | {"sector": str(rng.choice(["s", "t"])) if rng.random() > 0.05 else None}
                | {"price": float(np.exp(rng.normal())), "volume": float(rng.integers(0, 9))}
            )
    return [rows[i] for i in rng.permutation(len(rows))]


def random_spec(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    regression = {"aggregation": pick(None, "median"), "shrinkage": pick(None, 0.3)}
    root = rng.normal(size=(3, 2))
    spec = {
        "features": FEATURES,
        "k": pick(1, 3, 4),
        **pick({"target": "y", **regression}, {"target": "y"}, {"target": "kind"}),
        **pick(
            {"label_time": "end"},
            {"horizon": pick(1, 3), "target_timing": pick("forward", "trailing")},
            {"horizon": pick(2, "5d", "1mo"), "target_timing": "forward"},
        ),
        "lags": pick(None, None, {"b": 2}),
        "embargo": pick(None, "36h"),
        "window": pick(None, None, "30d", "1mo"),
        "refit_every": pick(None, None, "1mo", "1w", [day(60), day(25)]),
        "pool": pick(None, None, "fold"),
        "within": pick(None, None, "entity", "sector"),
        "scaler": pick("standard", "robust", "minmax", "none", "quantile", "rank"),
        **pick(
            *({"metric": name} for name in (None, None, "manhattan", "cosine", "mahalanobis")),
            {"matrix": (root @ root.T).tolist()},
        ),
        "feature_weights": pick(None, [1.0, 0.3, 2.1]),
        "missing": pick("drop", "median"),
        "weights": pick(None, "distance"),
        "spacing": pick(None, None, 2),
        "max_distance": pick(None, None, None, 1.2345),
        "max_age": pick(None, None, "0d", "4d"),
    }
    if spec.get("target_timing") == "trailing" and spec["horizon"] > 1:
        spec["accumulate"] = pick("last", "sum") if spec["target"] == "y" else "last"
    return {name: value for name, value in spec.items() if value is not None}


def random_queries(rng, spec, count):
    """Objects to send, some with a hole if the spec fills holes."""
    queries = [dict(zip(FEATURES, rng.normal(0, [1, 10, 0.1]), strict=True)) for _ in range(count)]
    if spec["missing"] == "median":
        queries[0]["b"] = None
    if "within" in spec:
        values = ["s", "t"] if spec["within"] == "sector" else ["a", "b", "é"]
        queries = [query | {spec["within"]: str(rng.choice(values))} for query in queries]
    return queries

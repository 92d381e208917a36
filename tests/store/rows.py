"""Small writes and reads of a store's dataset `d`."""

from datetime import UTC, datetime, timedelta

import polars as pl

from lookalike import forecast, tables
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, RefitRequest

SPEC = ModelSpec(dataset="d", features=["x"], target="y", horizon=1, target_timing="forward", k=3)


def frame(days, **values):
    times = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(day) for day in days]
    columns = {"t": times, "x": [day * 7.0 % 11 for day in days], "y": [day / 2 for day in days]}
    return pl.DataFrame(columns | values)


def create(store, days, replace=False):
    table = tables.from_frame(frame(days), ReadOptions(time="t"))
    return store.datasets.create("d", table, replace)


def append(store, rows, overwrite=False):
    return store.datasets.append(
        "d", lambda like: tables.from_frame(rows, ReadOptions(), like), overwrite
    )


def stored(store):
    with store.datasets.unchanging("d") as (revision, _):
        return store.datasets.table(revision).frame


def answer(store, version=None):
    fitted = store.models.fitted(store.models.version("m", version))
    return forecast.neighbors(fitted, [[3.0]]).json()


def files(store):
    return sorted(store.database.files.iterdir())


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[60] ^= 1
    file.write_bytes(content)


def three_versions(store):
    create(store, range(10))
    store.models.fit("m", SPEC)
    append(store, frame(range(10, 30)))
    store.models.refit("m", RefitRequest(cutoff="2020-01-20"))
    append(store, frame([2], y=[99.0]), overwrite=True)
    store.models.refit("m", RefitRequest(k=5))
    answers = [answer(store, version) for version in (1, 2, 3)]
    assert len(set(answers)) == 3
    return answers

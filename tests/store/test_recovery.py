"""A lost catalogue, a crash in mid-write, a full disk and damaged rows."""

import errno
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.errors import StorageError
from lookalike.specs.models import RefitRequest
from lookalike.store import disk, segments
from lookalike.store import files as data_files
from lookalike.store.backup import back_up
from lookalike.store.database import CATALOGUE
from tests.server.live import in_thread
from tests.store.rows import SPEC, append, create, files, flip_a_bit, frame, stored

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"


def test_the_manuals_recovery_gets_back_rows_newer_than_the_backup(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    data, old, new = Path("lookalike-data"), frame(range(5)), frame(range(10, 20_000))
    with in_thread(data) as live:
        live.client.upload("old", old, time="t")
        back_up(data, Path("monday"))
        live.client.upload("new", new[:9], time="t")
        live.client.append("new", new[9:])
    (data / CATALOGUE).unlink()
    with pytest.raises(StorageError, match=f"copy {CATALOGUE} into it"), in_thread(data):
        pass
    shutil.copy(Path("monday", CATALOGUE), data)
    with in_thread(data) as live:
        assert "holds revision 1 of dataset 'new'" in caplog.text
        assert "holds rows appended to dataset 'new'" in caplog.text
        assert "set-aside" in live.client.health().problems[0]
        [procedure] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        exec(procedure, {"client": live.client})
        found = {info.name: live.client.rows(info.name) for info in live.client.datasets()}
        assert live.client.health().status == "ok"
    assert_frame_equal(found.pop("old"), old)
    assert_frame_equal(pl.concat(found.values()).sort("t"), new)


def test_files_come_back_with_the_catalogue_that_names_them(reopen, tmp_path):
    store, catalogue = reopen(), tmp_path / "data" / CATALOGUE
    empty = catalogue.read_bytes()
    create(store, range(5))
    newer = catalogue.read_bytes()
    for content, count in ((empty, 0), (newer, 1)):
        store.close()
        catalogue.write_bytes(content)
        store = reopen()
        assert (len(files(store)), len(store.problems())) == (count, 1 - count)
    assert_frame_equal(stored(store), frame(range(5)))


def test_a_crash_leaves_nothing_to_set_aside(reopen, monkeypatch):
    store = reopen()
    create(store, range(3))

    def crash(_):
        raise OSError

    with monkeypatch.context() as patch:  # after the commit, before either file is touched
        patch.setattr(data_files, "publish", crash)
        patch.setattr(data_files, "remove", crash)
        create(store, range(5), replace=True)
    (store.database.files / "0123.parquet.draft").write_bytes(b"cut short")
    assert len(files(store)) == 3
    store = reopen()
    assert ([file.suffix for file in files(store)], store.problems()) == ([".parquet"], [])
    assert_frame_equal(stored(store), frame(range(5)))


def test_writes_leave_the_reserve_to_deletions(reopen, monkeypatch):
    store = reopen()
    create(store, range(10))
    store.models.fit("m", SPEC)
    store.models.refit("m", RefitRequest())

    def full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(disk, "_filler", full)
        store = reopen()
        with pytest.raises(StorageError, match="delete datasets, versions or jobs"):
            append(store, frame([10]))
        store.models.prune("m", 1)
        store.datasets.delete("d")
        store.models.delete("m")
        assert files(store) == []
    assert create(store, range(5)).rows == 5


@pytest.mark.skipif("SMALL_VOLUME" not in os.environ, reason="needs a volume that it may fill")
@pytest.mark.parametrize("filling", ["uploads", "appends", "versions", "another program"])
def test_a_volume_that_is_really_full_can_be_freed(filling):
    """As root: mount -t tmpfs -o size=8m tmpfs /mnt; SMALL_VOLUME=/mnt pytest -k really_full"""

    def rows(count):
        return pl.DataFrame(np.random.default_rng(0).random((count, 2)), ["x", "y"])

    def until_full(write):
        for number in range(10**5):
            try:
                write(number)
            except (StorageError, OSError):
                return

    with tempfile.TemporaryDirectory(dir=os.environ["SMALL_VOLUME"]) as folder:
        with in_thread(Path(folder)) as live, Path(folder, "other").open("wb", 0) as other:
            client = live.client
            client.upload("d", rows(20_000))
            client.fit("d", features=["x"], target="y")
            writes = {
                "uploads": lambda number: client.upload(f"d{number}", rows(10_000)),
                "appends": lambda _: client.append("d", rows(10_000)),
                "versions": lambda _: client.refit("d"),
            }
            until_full(writes.get(filling, lambda _: None))
            until_full(lambda _: other.write(bytes(4096)))
            assert "disk is full" in client.health().problems[0]
        with in_thread(Path(folder)) as live:
            client = live.client
            assert len(client.predict("d", [[0.5]])) == 1
            live.http.delete("/v1/models/d/versions?keep=1").raise_for_status()
            client.delete_model("d")
            for dataset in client.datasets():
                client.delete_dataset(dataset.name)
            held = sum(path.stat().st_size for path in Path(folder).rglob("*"))
            assert held - Path(folder, "other").stat().st_size < 1.5 * 2**20
            assert client.upload("e", rows(10)).rows == 10


def test_damage_shows_in_the_health_until_its_rows_are_deleted(reopen, caplog):
    store = reopen()
    create(store, range(10))
    store.models.fit("m", SPEC)
    flip_a_bit(*files(store))
    segments.scrub(store.database)
    assert "belong to dataset 'd', version 1 of model 'm'" in caplog.text
    store.datasets.delete("d")
    assert "damaged" in store.problems()[0]
    store.models.delete("m")
    assert store.problems() == []


def test_a_server_finds_damage_that_nobody_has_asked_for(reopen, tmp_path):
    store = reopen()
    create(store, range(10))
    store.close()
    flip_a_bit(*files(store))
    with in_thread(tmp_path / "data") as live:
        live.service._scrubber.join()
        health = live.http.get("/health")
        assert (health.status_code, health.json()["status"]) == (200, "degraded")
        assert "'d'" not in health.text

import errno
import os
import random

import pytest
from polars.testing import assert_frame_equal

from lookalike.errors import ConflictError, NotFoundError, StorageError
from lookalike.store import log, segments
from tests.store.rows import append, create, files, frame, stored


def test_only_a_write_that_changes_something_makes_a_revision(reopen):
    store = reopen()
    assert create(store, range(5)).revision == 1
    assert create(store, range(5), replace=True).revision == 1
    assert append(store, frame([4])).revision == 1
    assert append(store, frame([4, 5])).revision == 2
    assert create(store, range(3), replace=True).revision == 3


def test_a_refused_write_changes_nothing(reopen):
    store = reopen()
    before = create(store, range(5))
    with pytest.raises(ConflictError, match="replace=true"):
        create(store, range(9))
    with pytest.raises(ConflictError, match="overwrite"):
        append(store, frame([9, 1], y=[0.0, 99.0]))
    store = reopen()
    assert store.datasets.info("d") == before
    assert_frame_equal(stored(store), frame(range(5)))


@pytest.mark.parametrize("seed", range(3))
def test_every_revision_reads_back_after_compactions_and_a_restart(reopen, monkeypatch, seed):
    monkeypatch.setattr(log, "_MAX_INLINE", 4)
    monkeypatch.setattr(segments, "_SMALL_BYTES", 200)
    store, chance, expected, history = reopen(), random.Random(seed), {0: 0.0}, {}
    create(store, [0])
    for step in range(1, 50):
        days = chance.sample(range(200), chance.choice([1, 1, 1, 2, 30]))
        append(store, frame(days, y=[float(step)] * len(days)), overwrite=True)
        expected |= dict.fromkeys(days, float(step))
        with store.datasets.unchanging("d") as (revision, _):
            history[revision] = frame(expected, y=list(expected.values()))
    store = reopen()
    for revision, rows in history.items():
        assert_frame_equal(store.datasets.table(revision).frame, rows)


def test_small_appends_leave_few_files(reopen, monkeypatch):
    monkeypatch.setattr(log, "_MAX_INLINE", 4)
    store = reopen()
    create(store, [0])
    for day in range(1, 4):
        append(store, frame([day]))
    assert len(files(store)) == 1
    for day in range(4, 65):
        append(store, frame([day]))
    assert len(files(store)) == 2
    assert_frame_equal(stored(reopen()), frame(range(65)))


def test_deleting_frees_the_files(reopen):
    store = reopen()
    create(store, range(5))
    store.datasets.delete("d")
    assert files(store) == []
    with pytest.raises(NotFoundError, match="no dataset 'd'"):
        stored(store)


def test_a_full_disk_refuses_the_write_and_keeps_the_rest(reopen, monkeypatch):
    store = reopen()
    create(store, range(5))
    before = files(store)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(StorageError, match="No space left"):
            create(store, range(9), replace=True)
    store.database.query("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="disk is full"):
        append(store, frame(range(5, 2000)))
    assert files(store) == before
    assert_frame_equal(stored(store), frame(range(5)))
    assert append(reopen(), frame([5])).revision == 2


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_a_harmed_file_is_named_and_a_new_upload_mends_it(reopen, harm):
    store = reopen()
    create(store, range(5))
    [file] = files(store)
    content = bytearray(file.read_bytes())
    content[60] ^= 1
    file.write_bytes(content) if harm == "damaged" else file.unlink()
    store = reopen()
    with pytest.raises(StorageError, match=f"{file.name} are {harm}"):
        stored(store)
    create(store, range(5), replace=True)
    assert_frame_equal(stored(reopen()), frame(range(5)))

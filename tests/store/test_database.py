from contextlib import closing

import pytest

from lookalike.errors import StorageError
from lookalike.store.database import CATALOGUE, Database
from tests.store.rows import create, files


def test_commits_are_synced_to_a_write_ahead_log(tmp_path):
    with closing(Database(tmp_path)) as database:
        assert database.query("PRAGMA journal_mode")[0][0] == "wal"
        assert database.query("PRAGMA synchronous")[0][0] == 2


def test_a_second_user_of_the_directory_is_refused(tmp_path):
    with closing(Database(tmp_path)), pytest.raises(StorageError, match="Another server"):
        Database(tmp_path)
    Database(tmp_path).close()


def test_another_format_is_refused(tmp_path):
    with closing(Database(tmp_path)) as database:
        database.query("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="format 99"):
        Database(tmp_path)


def test_a_damaged_catalogue_is_a_clear_error(tmp_path):
    (tmp_path / CATALOGUE).write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match="backup"):
        Database(tmp_path)


def test_a_start_removes_files_that_no_commit_named(reopen):
    store = reopen()
    create(store, range(5))
    named = files(store)
    for orphan in ("0123.parquet", "4567.parquet.draft"):
        (store.database.files / orphan).write_bytes(b"cut short")
    assert files(reopen()) == named


def test_losing_the_catalogue_does_not_make_orphans_of_the_files(reopen, tmp_path):
    store = reopen()
    create(store, range(5))
    named = files(store)
    store.close()
    (tmp_path / "data" / CATALOGUE).unlink()
    with pytest.raises(StorageError, match="no catalogue"):
        reopen()
    assert files(store) == named

import re
from contextlib import closing

import pytest

from lookalike.errors import StorageError
from lookalike.store.database import CATALOGUE, Database
from tests.store.rows import create, files, three_versions


def test_commits_are_synced_and_leave_no_log_that_could_be_lost(tmp_path):
    with closing(Database(tmp_path)) as database:
        assert database.query("PRAGMA journal_mode")[0][0] == "persist"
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


def test_losing_the_catalogue_does_not_make_orphans_of_the_files(reopen, tmp_path):
    store = reopen()
    create(store, range(5))
    named = files(store)
    store.close()
    (tmp_path / "data" / CATALOGUE).unlink()
    with pytest.raises(StorageError, match="no catalogue"):
        reopen()
    assert files(store) == named


def test_no_statement_needs_a_newer_sqlite_than_old_distributions_have(reopen):
    store, statements = reopen(), []
    store.database._connection.set_trace_callback(statements.append)
    three_versions(store)
    store.datasets.delete("d")
    store.models.delete("m")
    assert len(statements) > 20
    assert not [one for one in statements if re.search("RETURNING|ON CONFLICT", one)]

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from lookalike.errors import ConflictError, StorageError
from lookalike.store import log
from lookalike.store.backup import back_up
from lookalike.store.database import CATALOGUE
from tests.runtime.live import until
from tests.store.rows import (
    answer,
    append,
    create,
    files,
    flip_a_bit,
    frame,
    stored,
    three_versions,
)

FORMAT_1 = Path(__file__).with_name("format_1") / "data"


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_backup_taken_during_writes_restores_the_same_answers(reopen, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_MAX_INLINE", 2)
    store = reopen()
    answers = three_versions(store)
    copies = [tmp_path / f"copy{number}" for number in range(4)]
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(append, store, frame([day])) for day in range(30, 70)]
        for copy in copies:
            back_up(tmp_path / "data", copy)
    assert writes[-1].result().rows == 70
    with pytest.raises(ConflictError, match="exists"):
        back_up(tmp_path / "data", copies[0])
    for copy in copies:
        restored = reopen(copy)
        assert [answer(restored, version) for version in (1, 2, 3)] == answers
        assert stored(restored).height == restored.datasets.info("d").rows


@pytest.mark.parametrize("source", ["format 1", "format 2", "crashed in a commit"])
def test_the_source_is_only_read_and_an_empty_volume_will_do(reopen, tmp_path, source):
    directory = tmp_path / "source"
    if source == "format 1":
        shutil.copytree(FORMAT_1, directory)
    else:
        store = reopen()
        create(store, range(5))
        with store.database.reading() as connection:
            if source == "crashed in a commit":  # a tiny cache spills changes into the catalogue
                connection.executescript("PRAGMA cache_size = 1; BEGIN")
                connection.execute("UPDATE datasets SET name = NULL, info = zeroblob(1000000)")
            shutil.copytree(tmp_path / "data", directory)
    before = contents(directory)
    (tmp_path / "volume").mkdir()
    back_up(directory, tmp_path / "volume")
    assert contents(directory) == before
    assert {path.name for path in (tmp_path / "volume").iterdir()} == {CATALOGUE, "files"}
    restored = reopen(tmp_path / "volume")
    assert restored.datasets.newest(restored.datasets.all()[0].name).frame.height


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_a_bad_file_stops_it_and_only_its_holders_are_named(reopen, tmp_path, harm):
    store = reopen()
    three_versions(store)
    [file] = files(store)
    create(store, range(50), replace=True)
    store.models.prune("m", 1)
    flip_a_bit(file) if harm == "damaged" else file.unlink()
    with pytest.raises(StorageError, match=f"{harm}. They belong to version 3 of model 'm';"):
        back_up(tmp_path / "data", tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    store.models.delete("m")
    back_up(tmp_path / "data", tmp_path / "copy")


def test_bad_rows_of_a_job_and_in_the_catalogue_are_named(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "data")
    with closing(sqlite3.connect(tmp_path / "data" / CATALOGUE)) as catalogue, catalogue:
        job, file = catalogue.execute("SELECT id, file FROM jobs").fetchone()
        catalogue.execute("UPDATE pieces SET content = x'00' WHERE file IS NULL")
    flip_a_bit(tmp_path / "data" / "files" / file)
    with pytest.raises(StorageError, match=f"catalogue are damaged.*dataset 'bars'.*job {job}"):
        back_up(tmp_path / "data", tmp_path / "copy")


def test_neither_a_kill_nor_a_power_cut_leaves_a_scratch_folder(tmp_path):
    (tmp_path / ".lookalike-backup-0123" / "copy").mkdir(parents=True)
    script = f"""if True:
        import pathlib, time
        from lookalike.store import backup
        backup._copy = lambda *_: (print(flush=True), time.sleep(60))
        backup.back_up(pathlib.Path({str(FORMAT_1)!r}), pathlib.Path({str(tmp_path / "copy")!r}))
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        [scratch] = tmp_path.iterdir()
        assert not scratch.name.endswith("-0123")
        process.kill()
    until(lambda: not any(tmp_path.iterdir()), seconds=20)

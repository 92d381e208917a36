from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lookalike.errors import ConflictError, InvalidInputError, NotFoundError
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import RefitRequest
from lookalike.store import Store, log
from lookalike.store.backup import back_up
from tests.store.rows import SPEC, answer, append, create, files, frame, stored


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


def test_versions_outlive_their_dataset_and_share_its_rows(reopen):
    store = reopen()
    answers = three_versions(store)
    assert len(files(store)) == 1
    create(store, range(100, 110), replace=True)
    store.datasets.delete("d")
    store = reopen()
    assert [answer(store, version) for version in (1, 2, 3)] == answers
    assert answer(store) == answers[2]


def test_space_comes_back_with_the_last_version_that_needs_it(reopen, monkeypatch):
    monkeypatch.setattr(log, "_SMALL_BYTES", 0)
    store = reopen()
    answers = three_versions(store)
    store.datasets.delete("d")
    assert len(files(store)) == 3
    store.models.delete("m", 3)
    assert (len(files(store)), answer(store)) == (2, answers[1])
    store.models.prune("m", keep=1)
    store = reopen()
    assert [info.version for info in store.models.versions("m")] == [2]
    assert answer(store) == answers[1]
    store.models.delete("m")
    assert (files(store), store.models.all()) == ([], [])


def test_a_version_number_is_never_given_twice(reopen):
    store = reopen()
    three_versions(store)
    store.models.delete("m", 3)
    assert store.models.refit("m", RefitRequest()).version == 4
    with pytest.raises(NotFoundError, match="no version 3"):
        answer(store, 3)


def test_a_failed_refit_leaves_the_model_as_it_was(reopen):
    store = reopen()
    answers = three_versions(store)
    with pytest.raises(InvalidInputError, match="nope"):
        store.models.refit("m", RefitRequest(features=["nope"]))
    assert answer(store) == answer(reopen()) == answers[2]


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


def test_refitting_on_every_bar_does_not_fill_the_cache(tmp_path):
    cache, sizes = Cache(), []
    with closing(Store(tmp_path, Backend(device="cpu"), cache)) as store:
        create(store, range(1000))
        store.models.fit("m", SPEC)
        for day in range(1000, 1020):
            append(store, frame([day]))
            store.models.refit("m", RefitRequest())
            answer(store)
            sizes.append(cache.nbytes)
    assert sizes[-1] < 1.05 * sizes[0]

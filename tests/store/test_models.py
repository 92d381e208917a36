from contextlib import closing, suppress

import pytest

from lookalike.errors import InvalidInputError, NotFoundError
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import RefitRequest
from lookalike.store import Store, models, segments
from tests.store.rows import SPEC, answer, append, create, files, frame, three_versions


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
    monkeypatch.setattr(segments, "_SMALL_BYTES", 0)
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


@pytest.mark.parametrize("last", ["model", "dataset"])
def test_deleting_frees_the_cache(tmp_path, last):
    cache = Cache()
    with closing(Store(tmp_path, Backend(device="cpu"), cache)) as store:
        three_versions(store)
        version = store.models.version("m")
        deletions = [lambda: store.datasets.delete("d"), lambda: store.models.delete("m")]
        for delete in deletions if last == "model" else reversed(deletions):
            assert cache.nbytes
            delete()
            with suppress(NotFoundError):  # a query that began before the deletion
                store.models.fitted(version)
        assert cache.nbytes == 0


def test_a_long_history_of_versions_is_deleted_whole(reopen, monkeypatch):
    monkeypatch.setattr(models, "_DELETED_AT_ONCE", 2)
    store = reopen()
    three_versions(store)
    store.models.delete("m")
    assert store.models.all() == reopen().models.all() == []

import pytest

from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.store import Store


@pytest.fixture
def reopen(tmp_path):
    """Each call closes the store and opens it again with an empty cache, as a restart does."""
    opened = []

    def open_again(directory=tmp_path / "data"):
        if opened:
            opened.pop().close()
        opened.append(Store(directory, Backend(device="cpu"), Cache()))
        return opened[0]

    yield open_again
    for store in opened:
        store.close()

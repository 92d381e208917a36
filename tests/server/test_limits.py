import pytest

from lookalike.errors import TooLargeError
from lookalike.peers.demo import synthetic_panel
from tests.server.live import in_thread


def test_queries_times_k_is_limited_and_more_tightly_when_listed(tmp_path):
    with in_thread(tmp_path, max_neighbors=8, max_listed=4) as live:
        client = live.client
        client.upload("a", b"x,y\n0,2\n2,4\n10,100\n")
        client.fit("a", features=["x"], target="y", k=2)
        assert len(client.predict("a", [[1]] * 4)) == len(client.neighbors("a", [[1]] * 2)) == 4
        with pytest.raises(TooLargeError, match="LOOKALIKE_MAX_NEIGHBORS"):
            client.predict("a", {"x": [1, 2, 3]}, k=3)
        with pytest.raises(TooLargeError, match="LOOKALIKE_MAX_LISTED"):
            client.neighbors("a", [[1]] * 3)


def test_stored_states_and_folds_count_as_work(tmp_path):
    with in_thread(tmp_path, max_neighbors=20_000) as live:
        client = live.client
        client.upload("p", synthetic_panel(100, 60), time="time", entity="entity")
        spec = {"features": ["size", "value"], "target": "return", "target_timing": "trailing"}
        client.fit("p", **spec, horizon=1, k=5, scaler="quantile", refit_every="1mo")
        assert 50 < len(client.predict("p", k=150)) <= 100
        with pytest.raises(TooLargeError, match="queries at k=500"):
            client.predict("p", k=500)
        dates = client.rows("p")["time"].unique().sort().to_list()[2:]
        assert len(client.predict("p", [[0, 0]] * 58, as_of=dates[-1], k=20)) == 58
        with pytest.raises(TooLargeError, match="fewer queries or dates"):
            client.predict("p", [[0, 0]] * 58, as_of=dates, k=20)

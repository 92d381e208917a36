import gc
import itertools
import socket
import sys
from dataclasses import replace

import pytest

import lookalike
from lookalike import backtest as backtests
from lookalike import forecast, peers, tables
from lookalike.backtest import chunks
from lookalike.cli import main
from lookalike.errors import DeviceError, InvalidInputError
from lookalike.peers import demo
from lookalike.runtime import cluster as clusters
from lookalike.runtime import dispatch
from lookalike.runtime.cache import Cache
from lookalike.runtime.dispatch import ClusterRunner
from lookalike.runtime.runner import CancelledError, LocalRunner
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.peers import PeerStudyRequest
from tests.bars import STATES, bars
from tests.runtime import live, probes
from tests.server.live import in_thread


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers, on different engines, that no test kills."""
    with live.started(tmp_path_factory.mktemp("cluster")) as started:
        started.add_worker(OPENBLAS_NUM_THREADS="1")
        started.add_worker(LOOKALIKE_ENGINE="faiss")
        started.wait_for(2)
        yield started


@pytest.fixture(autouse=True)
def _many_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_KEPT", 2**12)


def backtest(runner, grid=None, **changes):
    table = tables.from_frame(bars(3000), ReadOptions(time="Date"))
    fitted = forecast.fit(table, ModelSpec(**STATES | changes), Backend(device="cpu"), Cache())
    return backtests.run(fitted, BacktestRequest(grid=grid), runner)


def grid(runner):
    return backtest(runner, {"k": [3, 20], "scaler": ["standard", "robust"]})


def classes(runner):
    return backtest(runner, target="forward_direction")


def study(runner):
    table = tables.from_frame(
        demo.synthetic_panel(60, 160), ReadOptions(time="time", entity="entity")
    )
    return peers.study(table, PeerStudyRequest(**demo.SPEC, step=3), Backend(device="cpu"), runner)


def assert_same(found, expected):
    assert found.result.model_dump_json() == expected.result.model_dump_json()
    assert found.rows.equals(expected.rows)


def assert_released(cluster):
    with cluster.client() as client:
        live.until(lambda: not any(client.run(probes.alive).values()), seconds=20)
        live.until(lambda: not any(client.has_what().values()), seconds=20)


@pytest.mark.parametrize("work", [backtest, grid, classes, study])
def test_results_and_progress_are_those_of_a_local_run(cluster, work):
    here, there = [], []
    assert_same(work(ClusterRunner(cluster.address, there.append)), work(LocalRunner(here.append)))
    assert there == here
    assert len(there) > 2


def test_data_reaches_each_worker_once_and_is_built_there(cluster):
    # While the slow first chunk holds up the rest, the other worker stands idle.
    pauses = [0.5] + [0.01] * 60
    told = set(ClusterRunner(cluster.address).map(probes.describe, probes.shared("once"), pauses))
    assert sorted(one[1:] for one in told) == [(1, 1, "auto"), (1, 1, "faiss")]
    assert_released(cluster)


def test_chunks_come_back_in_order_and_as_they_are(cluster):
    given = [*range(50), (len, "not a task"), None]
    assert list(ClusterRunner(cluster.address).map(probes.echo, probes.shared("a"), given)) == given


def test_cancelling_stops_the_job_and_frees_its_data(cluster, caplog):
    shares = []
    runner = ClusterRunner(cluster.address, shares.append, lambda: len(shares) == 3)
    with pytest.raises(CancelledError):
        list(runner.map(probes.describe, probes.shared("cancelled"), [0.02] * 10_000))
    assert len(shares) == 3
    assert_released(cluster)
    gc.collect()
    assert not caplog.records


@pytest.mark.parametrize("ending", ["cancelled", "failed", "abandoned"])
def test_a_job_that_ends_early_lets_results_on_their_way_arrive(cluster, caplog, ending):
    shares = []
    runner = ClusterRunner(cluster.address, shares.append, lambda: ending == "cancelled" and shares)
    given = [0, "refuse" if ending == "failed" else 1, *range(2, 100)]
    with cluster.client() as client:
        client.run_on_scheduler(probes.slow_transfers)
        try:
            results = runner.map(probes.echo, probes.shared(ending), given)
            assert next(results) == 0
            if ending == "abandoned":
                results.close()
            else:
                with pytest.raises(CancelledError if ending == "cancelled" else InvalidInputError):
                    list(results)
        finally:
            statuses = client.run_on_scheduler(probes.restore_transfers)
    assert statuses == {"OK"}
    assert_released(cluster)
    gc.collect()
    assert not caplog.records


@pytest.mark.parametrize(
    ("chunk", "kind"), [("refuse", InvalidInputError), ("break", ConnectionResetError)]
)
def test_a_chunks_error_is_raised_as_itself(cluster, chunk, kind):
    with pytest.raises(kind):
        list(ClusterRunner(cluster.address).map(probes.echo, probes.shared("b"), [1, chunk, chunk]))
    assert_released(cluster)


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(lookalike, "__version__", "0.0.0")
    with pytest.raises(DeviceError, match="install the same version"):
        backtest(ClusterRunner(cluster.address))


def test_a_cluster_that_falls_apart(tmp_path, monkeypatch):
    with live.started(tmp_path) as cluster:
        hasty = ClusterRunner(cluster.address, timeout=1)
        with pytest.raises(DeviceError, match="no usable worker for 1 seconds"):
            backtest(hasty)

        (tmp_path / "lookalike.py").write_text("raise ImportError('Not installed here.')")
        bare = cluster.add_worker(PYTHONPATH=str(tmp_path))
        with pytest.raises(DeviceError, match=r"Not installed here.*install the same Lookalike"):
            backtest(ClusterRunner(cluster.address, timeout=120))
        bare.kill()
        cluster.wait_for(0)

        first, second = cluster.add_worker(), cluster.add_worker()
        cluster.wait_for(2)
        shares = []

        def kill_both_in_turn(share):
            shares.append(share)
            if len(shares) == 2:
                first.kill()
            if len(shares) == 4:
                second.kill()
                cluster.add_worker()

        patient = ClusterRunner(cluster.address, timeout=120)
        assert_same(grid(replace(patient, progress=kill_both_in_turn)), grid(LocalRunner()))
        assert len(shares) > 4 + 2 * dispatch._PREFETCH  # so the newcomer had work to do

        monkeypatch.setattr(dispatch, "_SPARE_LOSSES", -1)
        with pytest.raises(DeviceError, match="lost 1 times over one chunk"):
            list(patient.map(probes.echo, probes.shared("fatal"), ["die"]))
        monkeypatch.undo()

        checks = itertools.count()

        def kill_the_scheduler_soon():
            if next(checks) == 3:
                cluster.scheduler.kill()

        with pytest.raises(DeviceError, match="does not answer"):
            backtest(replace(hasty, cancelled=kill_the_scheduler_soon))


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer_is_an_error(listens):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(DeviceError, match=f"{address} does not answer"):
            backtest(ClusterRunner(address, timeout=0.3))


@pytest.mark.parametrize("address", ["", "scheduler", "a:0", "a:70000", "http://a:1", "a:1\n"])
def test_a_malformed_address_is_refused_without_connecting(address):
    with pytest.raises(InvalidInputError, match="tcp://HOST:8786"):
        clusters.check(address)


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert isinstance(clusters.runner(None), LocalRunner)
    with pytest.raises(DeviceError, match="extra `cluster`"):
        clusters.runner("127.0.0.1:8786")


def test_a_server_runs_its_jobs_on_the_cluster(cluster, server, tmp_path, monkeypatch):
    def run(client):
        client.upload("m", bars(), time="Date")
        client.fit("m", **STATES)
        return client.backtest("m")

    expected = run(server.client)
    monkeypatch.delattr(LocalRunner, "map")
    monkeypatch.setenv("LOOKALIKE_SCHEDULER", cluster.address)
    with in_thread(tmp_path / "other") as other:
        assert_same(run(other.client), expected)
    assert_released(cluster)


@pytest.mark.parametrize("command", ["backtest bars.csv --horizon 5", "peer-study --demo"])
def test_the_commands_run_on_the_cluster(cluster, tmp_path, monkeypatch, capsys, command):
    def run(*flags):
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), "--json", *flags])
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    bars().write_csv("bars.csv")
    expected = run()
    monkeypatch.delattr(LocalRunner, "map")
    assert run("--scheduler", cluster.address) == expected

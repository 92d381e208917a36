"""Each limit just over and just under, on servers that are killed if they pass 4 GiB.

A case is asked at falling sizes until one is admitted. Where memory sets the limit, each size is
15% below the last.
"""

import io
import itertools
import json
import os
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.servers import peak_bytes, serving
from benchmarks.serving import FEATURES, SPEC, table
from lookalike import Client, tables
from lookalike.peers import demo

GIB = 2**30
CAP = 4 * GIB
ARROW = {"Content-Type": tables.ARROW}


class Server:
    def __init__(self, url, pid, client):
        self.url, self.pid, self.client = url, pid, client
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False)
        self.slowest_health = 0

    def watch(self, stop):
        """Does what a container's memory limit would."""
        while not stop.wait(0.01):
            if peak_bytes(self.pid) > CAP:
                os.kill(self.pid, signal.SIGKILL)
                return

    def poll_health(self, stop):
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as http:
            while not stop.wait(0.05):
                seconds = http.get("/health").elapsed.total_seconds()
                self.slowest_health = max(self.slowest_health, seconds)

    def ask(self, method, path, **request):
        """The status. The reply is read and dropped."""
        with self.http.stream(method, f"/v1/{path}", **request) as reply:
            for _ in reply.iter_raw():
                pass
        return reply.status_code

    def job(self, path, body):
        reply = self.http.post(f"/v1/{path}", json=body)
        if reply.is_success:
            while not (job := self.client.job(reply.json()["id"])).ended:
                time.sleep(0.2)
            return job.error.status if job.error else 200
        return reply.status_code

    def model(self, rows=24_000, **changes):
        self.client.upload("m", table(rows), time="t", replace=True)
        self.client.fit("m", **SPEC | changes)

    def largest(self, name, sizes, prepare):
        """`prepare(size)` returns the call that is timed."""
        refused = None
        for size in sizes:
            call = prepare(size)
            Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # the peak starts again from now
            before, start, self.slowest_health = peak_bytes(self.pid), time.perf_counter(), 0
            status = call()
            seconds, peak = time.perf_counter() - start, peak_bytes(self.pid)
            if status == 200:
                print(
                    f"{name}: {refused or 'none refused'}; {size:,} took {seconds:.1f} s and "
                    f"{(peak - before) / GIB:.2f} GiB, to {peak / GIB:.2f} GiB in all; "
                    f"/health within {self.slowest_health:.2f} s",
                    flush=True,
                )
                return size
            assert status == 413, status
            refused = f"{size:,} refused in {seconds:.2f} s"
        raise AssertionError(f"{name}: nothing was admitted")


@contextmanager
def capped():
    os.environ["LOOKALIKE_MEMORY_BYTES"], stop = str(CAP), threading.Event()
    with tempfile.TemporaryDirectory() as data, serving(data) as (url, pid), Client(url) as client:
        server = Server(url, pid, client)
        with ThreadPoolExecutor(2) as pool, server.http:
            watchers = [pool.submit(watch, stop) for watch in (server.watch, server.poll_health)]
            try:
                yield server
            finally:
                stop.set()
        for watcher in watchers:
            watcher.result()


def falling(size):
    return (int(size * 0.85**step) for step in itertools.count())


def queries(count):
    return tables.write(table(count).select(FEATURES), tables.ARROW)


def neighbors(server):
    server.model()

    def listing(count):
        path = "models/m/neighbors?k=1000"
        return partial(server.ask, "POST", path, content=queries(count // 1000), headers=ARROW)

    server.largest("neighbours as JSON", [4_000_000], listing)
    server.largest("neighbours as JSON", [20_001_000, 20_000_000], listing)


def quantiles(server):
    server.model(rows=2000, k=100, quantiles=[level / 100 for level in range(1, 100)])
    headers = ARROW | {"Accept": tables.ARROW}
    server.largest(
        "queries with 99 quantiles",
        [3_000_000],
        lambda n: partial(
            server.ask, "POST", "models/m/predict", content=queries(n), headers=headers
        ),
    )


def json_queries(server):
    server.model(rows=2000, k=10)
    for name, query in (("arrays", [0.5] * 8), ("objects", dict.fromkeys(FEATURES, 0.5))):

        def sending(size, one=json.dumps(query, separators=",:").encode()):  # noqa: B008
            body = b'{"queries":[%b]}' % b",".join([one] * ((size - 20) // (len(one) + 1)))
            return partial(server.ask, "POST", "models/m/predict", content=body.ljust(size))

        server.largest(f"bytes of JSON {name}", [2**26 + 1, 2**26], sending)


def covariance(server):
    def asking(entities):
        panel = pl.DataFrame(
            {"time": np.arange(25).astype("datetime64[M]").astype("datetime64[D]")}
        )
        panel = panel.join(pl.DataFrame({"entity": np.arange(entities).astype(str)}), how="cross")
        values = np.random.default_rng(0).normal(0, 0.05, (panel.height, 5))
        panel = panel.hstack(pl.DataFrame(values, [*demo.SPEC["features"], "return"]))
        server.client.upload("p", panel, time="time", entity="entity", replace=True)
        asked = demo.SPEC | {"window": 24, "covariance": True}
        return partial(server.ask, "POST", "datasets/p/peers", json=asked)

    server.largest("entities in a covariance", [10_001, 10_000], asking)


def lookbacks(server):
    bars = table(1_200_000).select("t", p=(pl.col("y") / 1000).cum_sum().exp())
    server.client.upload("m", bars, time="t")

    def fitting(count):
        names = [f"return_{bars}" for bars in range(1, count + 1)]
        spec = {"dataset": "m", "states": {"price": "p"}, "horizon": 5, "k": 50, "features": names}
        return partial(server.ask, "PUT", "models/m", json=spec)

    server.largest("lookbacks on 1.2M rows", falling(1000), fitting)
    dates = {"as_of": bars["t"][-200:].cast(str).to_list()}
    vectors = dates | {"queries": [[0] * len(server.client.model("m").features)] * 200}
    server.largest(
        "queries of that model",
        [200],
        lambda _: partial(server.ask, "POST", "models/m/predict", json=vectors),
    )


def upload(server, media_type, rows):
    """The largest table of 9 numbers and a time, and then its download."""
    whole = table(rows)

    def sending(count):
        body = tables.write(whole[:count], media_type)
        return partial(server.ask, "PUT", "datasets/a?time=t", content=pieces(body))

    rows = server.largest(f"rows uploaded as {media_type}", falling(rows), sending)
    fetch = partial(server.ask, "GET", "datasets/a/rows", headers={"Accept": media_type})
    server.largest("and downloaded", [rows], lambda _: fetch)


def pieces(body):
    return iter(partial(io.BytesIO(body).read, 2**20), b"")


def backtest(server):
    def starting(rows):
        server.client.delete_model("m")
        server.model(rows, window="6h", k=10)
        return partial(server.job, "models/m/backtests", {})

    server.model()
    server.largest("rows in a backtest", falling(4_000_000), starting)


def work(server):
    """Eight predictions just under the limit on work, abandoned; then a shutdown during one."""
    server.model(rows=200_000)

    def abandoned(count, seconds=3):
        body = {"queries": [[0.5] * 8] * count, "k": 50_000}
        with suppress(httpx.ReadTimeout):
            return server.ask("POST", "models/m/predict", json=body, timeout=seconds)

    assert abandoned(20_000) == 413
    with ThreadPoolExecutor(8) as pool:
        large, small = [pool.submit(abandoned, 19_900) for _ in range(8)], []
        while not all(one.done() for one in large):
            reply = server.http.post("/v1/models/m/predict", json={"queries": [[0.5] * 8]})
            small.append(reply.raise_for_status().elapsed.total_seconds())
        start = time.perf_counter()
        assert [one.result() for one in large] == [None] * 8
        while "in_flight 1.0" not in server.http.get("/metrics").text:
            time.sleep(0.01)
    print(
        f"work: a small query beside eight large took {np.median(small) * 1000:.1f} ms, at most "
        f"{max(small) * 1000:.0f}; they stopped {time.perf_counter() - start:.2f} s after their "
        f"clients left; {peak_bytes(server.pid) / GIB:.2f} GiB in all"
    )


def crowd(server):
    """Large requests of every kind at once."""
    server.model(rows=2_000_000)
    body, some = tables.write(table(3_000_000), tables.ARROW), queries(2000)
    calls = [
        *(partial(server.ask, "PUT", f"datasets/a{at}?time=t", content=body) for at in range(6)),
        *[partial(server.ask, "POST", "models/m/neighbors?k=500", content=some, headers=ARROW)]
        * 12,
        *[partial(server.ask, "GET", "datasets/m/rows")] * 4,
        *(
            partial(server.ask, "PUT", f"models/b{at}", json=SPEC | {"dataset": "m"})
            for at in range(6)
        ),
    ]
    tries = Counter()

    def until_admitted(call):
        while (status := call()) == 503:
            tries[503] += 1
            time.sleep(1)
        return status

    with ThreadPoolExecutor(len(calls)) as pool:
        tries.update(pool.map(until_admitted, calls))
    print(f"crowd: replies {dict(tries)}; {peak_bytes(server.pid) / GIB:.2f} GiB in all")


CASES = {
    case.__name__: case
    for case in (neighbors, quantiles, json_queries, covariance, lookbacks, backtest, work, crowd)
} | {
    "arrow": partial(upload, media_type=tables.ARROW, rows=16_000_000),
    "parquet": partial(upload, media_type=tables.PARQUET, rows=16_000_000),
    "csv": partial(upload, media_type=tables.CSV, rows=6_500_000),
    "json": partial(upload, media_type=tables.JSON, rows=2_400_000),
}


def run(names):
    for name in names or CASES:
        with capped() as server:
            CASES[name](server)

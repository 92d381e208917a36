"""A server under pressure: python -m benchmarks.pressure job|panel|refusals|limits|kills

It starts its own servers on loopback, and reads their memory from /proc, so it needs Linux.
"""

import argparse
import gzip
import io
import json
import resource
import tempfile
import time
from http.client import HTTPConnection

import httpx
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import limits
from benchmarks.servers import peak_bytes, poster, serving
from benchmarks.serving import FEATURES, SPEC, table
from lookalike import Client

GIB = 2**30


def peak(pid):
    return f"{peak_bytes(pid) / GIB:.2f} GiB at most"


def latencies(name, post, seconds):
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        post()
        times.append(1000 * (time.perf_counter() - start))
        time.sleep(0.002)
    median, tail, most = np.percentile(times, [50, 99, 100])
    print(f"{name}: median {median:.1f} ms, 99% {tail:.1f} ms, longest {most:.0f} ms")


def job(url, pid, client):
    """One query after another, alone and during a backtest of 1M rows."""
    for name, rows in (("m", 24_000), ("long", 1_000_000)):
        client.upload(name, table(rows), time="t")
        client.fit(name, **SPEC)
    client.backtest("m", grid={"k": [10, 50]})
    post = poster(url, "/v1/models/m/predict", json.dumps({"queries": [[0.1] * len(FEATURES)]}))
    post()
    latencies("alone", post, 2)
    started = client.start_backtest("long", grid={"k": [10, 50, 200]}).id
    latencies("during a backtest", post, 6)
    assert client.job(started).state == "running"
    start = time.perf_counter()
    client.cancel_job(started)
    following = client.start_backtest("m").id
    while client.job(following).state == "queued":
        time.sleep(0.005)
    print(f"from a cancellation to the next job's start: {time.perf_counter() - start:.2f} s")


def panel(url, pid, client):
    """5,000 entities, 600 months and 98 columns of numbers."""
    random, months = np.random.default_rng(0), np.datetime64("1970-01") + np.arange(600)
    columns = {f"x{at}": random.standard_normal(3_000_000) for at in range(98)}
    columns["t"] = np.repeat(months.astype("datetime64[D]"), 5000)
    columns["e"] = pl.Series([f"E{at:04}" for at in range(5000)])[np.tile(np.arange(5000), 600)]
    spec = {"features": list(columns)[1:95], "returns": "x0", "returns_timing": "trailing"}
    for name, call in {
        "upload": lambda: client.upload("p", pl.DataFrame(columns), time="t", entity="e"),
        "peers": lambda: client.peers("p", **spec),
    }.items():
        start = time.perf_counter()
        call()
        print(f"{name}: {time.perf_counter() - start:.1f} s; the server has held {peak(pid)}")


def parquet_of_text():
    """9 GiB once decoded."""
    text = pa.DictionaryArray.from_arrays(np.zeros(9 * 1024, np.int32), ["x" * 2**20])
    pq.write_table(pa.table({"s": text}), out := io.BytesIO(), compression="zstd")
    return out.getvalue()


def refusals(url, pid, client):
    """Input past each default limit, sent to a server that may allocate only 2 GiB."""
    client.upload("m", table(24_000), time="t")
    client.fit("m", **SPEC)
    resource.prlimit(pid, resource.RLIMIT_DATA, (2 * GIB, 2 * GIB))
    many = {"queries": [[0] * len(FEATURES)] * 50_000, "k": 23_000}
    upload, model = "PUT /v1/datasets/a", "POST /v1/models/m"
    cases = {
        "an upload of 9 GiB, in pieces": (f"PUT /v1/uploads/u?offset=0&size={9 * GIB}", b"x"),
        "gzip that holds 9 GiB": (upload, gzip.compress(b"1\n" * 2**23) * 576),
        "Parquet that holds 9 GiB": (upload, parquet_of_text()),
        "a million columns": (upload, (b"1," * 10**6 + b"1\n") * 2),
        "JSON a million deep": (upload, b"[" * 10**6),
        "100 MB of JSON queries": (f"{model}/predict", b" " * 10**8),
        "50,000 queries at k=23,000": (f"{model}/predict", json.dumps(many)),
        "their neighbours at k=1,000": (f"{model}/neighbors", json.dumps(many | {"k": 1000})),
        "a grid of 100,000": (f"{model}/backtests", json.dumps({"grid": {"k": [1] * 10**5}})),
    }
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        for name, (route, body) in cases.items():
            reply = http.request(*route.split(), content=body)
            print(f"{name:<34}{reply.status_code} in {reply.elapsed.total_seconds():.2f} s")
    start, connection = time.perf_counter(), HTTPConnection(url.removeprefix("http://"))
    connection.request(*upload.split(), headers={"Content-Length": str(5 * GIB)})
    status = connection.getresponse().status
    print(f"{'a body of 5 GiB':<34}{status} in {time.perf_counter() - start:.2f} s")
    assert client.predict("m").height == 1
    print(f"the server still answers, and has held {peak(pid)}")


def main():
    trials = {trial.__name__: trial for trial in (job, panel, refusals)}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="trial", required=True)
    for name in trials:
        commands.add_parser(name)
    commands.add_parser("limits").add_argument("case", nargs="*", help=", ".join(limits.CASES))
    killing = commands.add_parser("kills")
    killing.add_argument("count", nargs="?", type=int, default=1000)
    killing.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.trial == "limits":
        return limits.run(given.case)
    if given.trial == "kills":
        from benchmarks import kills

        return kills.run(given.count, given.seed)
    with tempfile.TemporaryDirectory() as data, serving(data) as (url, pid), Client(url) as client:
        return trials[given.trial](url, pid, client)


if __name__ == "__main__":
    main()

"""What users do with a timed 1M x 16 model, beside the glue that they would write instead."""

import asyncio
import io
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import polars as pl
from sklearn.preprocessing import StandardScaler

from benchmarks.cpu_peers import faiss_flat, faiss_panorama
from benchmarks.results import Result
from benchmarks.servers import peak_bytes, poster, running, serving
from benchmarks.workloads import gaussian, market_like, once, split, timed
from lookalike import Client, Model

ROWS, K, MINUTE = 1_000_000, 50, 60_000_000
FEATURES = [f"x{number}" for number in range(16)]
SPEC = {"features": FEATURES, "target": "y", "horizon": 5, "target_timing": "forward", "k": K}


def minutes(numbers):
    return pl.Series("t", np.asarray(numbers) * MINUTE).cast(pl.Datetime("us", "UTC"))


def bars(values, first=0):
    times = minutes(np.arange(first, first + len(values)))
    return pl.DataFrame(values, FEATURES).with_columns(times, y=pl.col("x0"))


def from_scratch(values, query):
    scaler, index = StandardScaler(), faiss.IndexFlatL2(values.shape[1])
    index.add(scaler.fit_transform(values).astype(np.float32))
    return index.search(scaler.transform(query).astype(np.float32), K)[1]


def latencies(url, path, queries):
    posts = [poster(url, path, json.dumps({"queries": [q]}).encode()) for q in queries.tolist()]
    times = [once(post) for _ in range(12) for post in posts]
    return np.percentile(times[2 * len(posts) :], [50, 99])


async def crowd(url, path, queries, seconds=2.0):
    """Seconds per request, with a connection for each query. The client is kept very light."""
    host, port = url.removeprefix("http://").split(":")
    start, answered = time.perf_counter(), 0

    async def visit(query):
        nonlocal answered
        body = json.dumps({"queries": [query]})
        request = (
            f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        reader, writer = await asyncio.open_connection(host, int(port))
        while time.perf_counter() < start + seconds:
            writer.write(request.encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert head.startswith(b"http/1.1 200")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            answered += 1
        writer.close()

    await asyncio.gather(*map(visit, queries.tolist()))
    return (time.perf_counter() - start) / answered


def single_queries(url, directory, values, queries):
    np.save(directory / "rows.npy", values)
    with running("-m", "benchmarks.faiss_server", directory / "rows.npy") as (peer, _):
        routes = (url, "/v1/models/m/predict"), (peer, "/")
        ours, theirs = (latencies(*route, queries[:32]) for route in routes)
        for number, name in enumerate(("median", "99th percentile")):
            yield Result(f"HTTP: one query, {name}", ours[number], "FAISS route", theirs[number], 3)
        ours, theirs = (asyncio.run(crowd(*route, queries[:32])) for route in routes)
        yield Result("HTTP: 32 clients, time per query", ours, "FAISS route", theirs, 5)


def spread_dates(client, values, queries):
    ends = np.random.default_rng(1).integers(1000, ROWS, len(queries))
    asked, cold = pl.DataFrame(queries, FEATURES).with_columns(as_of=minutes(ends)), []
    for _ in range(3):
        client.refit("m")
        cold.append(once(partial(client.predict, "m", asked)))
    theirs = timed(partial(faiss_flat(values, False), queries, K, ends))[0]
    yield Result("HTTP: 1,000 dates, cold folds", np.median(cold), "FAISS with ranges", theirs, 5)


def nightly(client, values, queries):
    tonight = (bars(queries[[night]], ROWS + night) for night in range(len(queries)))

    def night():
        client.append("m", next(tonight))
        client.refit("m")
        return client.predict("m")

    ours, found = timed(night, 1.5)
    assert found["prediction"].item() is not None
    theirs = timed(partial(from_scratch, values, queries[:1]), 1.5)[0]
    yield Result("HTTP: append a bar, refit, predict", ours, "scaler and FAISS anew", theirs, 2)


def frames(client, values):
    """Ten thousand queries through each interface, against the same in process."""
    model, asked = Model(**SPEC).fit(bars(values[:24_000]), time="t"), gaussian(10_000, 16, 2)
    client.upload("small", bars(values[:24_000]), time="t")
    client.fit("small", **SPEC)
    table = pl.DataFrame(asked, FEATURES)
    calls = {
        "polars": ("predict", table),
        "pandas": ("predict", table.to_pandas()),
        "JSON": ("predict", asked.tolist()),
        "polars, neighbors": ("neighbors", table),
    }
    for name, (method, queries) in calls.items():
        ours = timed(partial(getattr(client, method), "small", queries))[0]
        theirs = timed(partial(getattr(model, method), table))[0]
        yield Result(f"SDK: 10,000 queries on 24,000 rows, {name}", ours, "`Model`", theirs)


def served():
    values, queries, file = gaussian(ROWS, 16), gaussian(1000, 16, 1), io.BytesIO()
    bars(values).write_parquet(file)

    def glue():
        from_scratch(pl.read_parquet(file.getvalue(), columns=FEATURES).to_numpy(), queries[:1])

    def load(client):
        client.upload("m", file.getvalue(), time="t")
        client.fit("m", **SPEC)
        client.predict("m")
        client.delete_model("m")
        client.delete_dataset("m")

    theirs = "Parquet to FAISS", timed(glue, 1.5)[0]
    with tempfile.TemporaryDirectory() as directory:
        with serving(directory) as (url, _), Client(url) as client:
            yield Result("HTTP: upload and fit", timed(partial(load, client), 2)[0], *theirs, 0.5)
            client.upload("m", file.getvalue(), time="t")
            client.fit("m", **SPEC)
            yield from single_queries(url, Path(directory), values, queries)
            yield from spread_dates(client, values, queries)
            yield from nightly(client, values, queries)
            yield from frames(client, values)
        start = time.perf_counter()
        with serving(directory) as (url, _), Client(url) as client:
            loading = once(partial(client.predict, "m"))
            whole = time.perf_counter() - start
    yield Result("HTTP: first answer after a restart", loading, *theirs, 0.5)
    yield Result("The same, with the server's start", whole, *theirs, 0.5)


def one_query():
    """A query at a time through `Model`, once it has answered 200, beside Panorama's search."""
    for size, features in ((1_000_000, 16), (600_000, 24), (500_000, 128)):
        rows, queries = split(market_like, size, features, 250)
        names = [f"x{number}" for number in range(features)]
        frame = pl.DataFrame(rows, names).with_columns(y=pl.col("x0"))
        model = Model(features=names, target="y", k=15, scaler="none").fit(frame)
        ours = np.median([once(partial(model.predict, query[None])) for query in queries][200:])
        theirs = min(
            np.median([once(partial(search, query[None], 15)) for query in queries[200:]])
            for search in (
                faiss_panorama(rows, False, levels)
                for levels in (4, 8, 16)
                if levels <= features // 2
            )
        )
        work = f"`Model`: one query, market-like {size:,} x {features}, k=15"
        yield Result(work, ours, "Panorama", theirs, 1.5)


def memory():
    """Of a server that takes the upload, fits it and answers 1,000 queries."""
    values = gaussian(10 * ROWS, 16)
    with tempfile.TemporaryDirectory() as path, serving(path) as (url, pid), Client(url) as client:
        client.upload("m", bars(values), time="t")
        client.fit("m", **SPEC)
        client.predict("m", values[:1000])
        peak = peak_bytes(pid)
    yield Result(
        "Server's peak memory, 10M x 16", peak / 1e9, "features", values.nbytes / 1e9, 0.4, "GB"
    )


def commands():
    def run(*arguments):
        command = [sys.executable, *arguments]
        return timed(partial(subprocess.run, command, check=True, capture_output=True), 1)[0]

    yield Result("`lookalike --help`", run("-m", "lookalike", "--help"), "budget", 0.3, 1)
    yield Result("`import lookalike`", run("-c", "import lookalike"), "budget", 0.3, 1)
    days = pl.Series("Date", np.arange(24_000).astype("datetime64[D]"))
    prices = pl.DataFrame(days).with_columns(Close=np.exp(gaussian(24_000, 1).cumsum() / 100))
    with tempfile.TemporaryDirectory() as directory:
        prices.write_csv(path := f"{directory}/prices.csv")
        seconds = run("-m", "lookalike", "forecast", path, "--horizon", "21")
    yield Result("`lookalike forecast` on 24,000 bars", seconds, "budget", 2, 1)

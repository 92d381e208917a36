"""What HTTP, the SDK and the store add to a forecast: python -m benchmarks.serving

It starts its own servers on loopback. `--soak` instead makes 10,000 one-row appends with refits,
then two minutes of 64 concurrent clients.
"""

import argparse
import asyncio
import collections
import json
import statistics
import subprocess
import tempfile
import time

import httpx
import numpy as np
import polars as pl

from benchmarks.servers import poster, running, serving
from lookalike import Client, Model, forecast

FEATURES = [f"x{number}" for number in range(8)]
SPEC = {"features": FEATURES, "target": "y", "horizon": 21, "target_timing": "forward", "k": 50}
EMPTY_SERVER = """
import socket, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/")
async def empty():
    return fastapi.Response(b"{}")
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


def table(rows, first=0):
    values = np.random.default_rng(first).standard_normal((rows, len(FEATURES) + 1))
    minutes = pl.Series("t", np.arange(first, first + rows) * 60_000_000).cast(pl.Datetime("us"))
    return pl.DataFrame(values, [*FEATURES, "y"]).with_columns(minutes)


def report(name, call, repeats):
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(f"{name:<52}{statistics.median(times[1:]) * 1000:9.2f} ms", flush=True)


def latency(url, client):
    one, many = [[0.1] * len(FEATURES)], table(100_000, first=1)[FEATURES]
    body = json.dumps({"queries": one}).encode()
    model = Model(**SPEC).fit(table(24_000), time="t")
    fitted = model._state.fitted
    with running("-c", EMPTY_SERVER) as (empty, _):
        report("an empty FastAPI route", poster(empty, "/", body), 2000)
    report("one query: the forecast alone", lambda: forecast.predict(fitted, one).json(), 2000)
    report("one query: JSON over HTTP", poster(url, "/v1/models/m/predict", body), 2000)
    report("one query: Model", lambda: model.predict(one), 1000)
    report("one query: Client", lambda: client.predict("m", one), 1000)
    report("100,000 queries: Model", lambda: model.predict(many), 3)
    report("100,000 queries: Client", lambda: client.predict("m", many), 3)
    bars = iter(table(201, first=24_000).to_dicts())
    client.upload("copy", table(24_000), time="t")
    report("append one bar, synced", lambda: client.append("copy", [next(bars)]), 200)
    report("refit", lambda: client.refit("m"), 30)


def appends(client, pid):
    for number, bar in enumerate(table(10_000, first=24_000).to_dicts(), 1):
        client.append("m", [bar])
        client.refit("m")
        client.predict("m")
        if number % 2000 == 0:
            resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) // 1024
            print(f"{number:,} appends, refits and predictions: {resident} MiB", flush=True)


async def crowd(url, clients, seconds):
    statuses, end = collections.Counter(), time.monotonic() + seconds

    async def visit(writes):
        async with httpx.AsyncClient(base_url=url, timeout=60) as http:
            while time.monotonic() < end:
                route, body = ("refit", {}) if writes else ("predict", {"as_of": "1970-01-10"})
                statuses[(await http.post(f"/v1/models/m/{route}", json=body)).status_code] += 1

    await asyncio.gather(*(visit(writes=number == 0) for number in range(clients)))
    print(f"{clients} clients for {seconds} s, one refitting: replies by status {dict(statuses)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", action="store_true")
    soak = parser.parse_args().soak
    with tempfile.TemporaryDirectory() as directory:
        with serving(directory) as (url, pid), Client(url) as client:
            client.upload("m", table(24_000), time="t")
            client.fit("m", **SPEC)
            if soak:
                appends(client, pid)
                asyncio.run(crowd(url, 64, 120))
            else:
                latency(url, client)
        start = time.perf_counter()
        with serving(directory) as (url, _), Client(url) as client:
            client.predict("m")
            print(f"restart to first forecast: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

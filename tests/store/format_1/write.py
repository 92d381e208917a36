"""How `data` and `answers.json` were made: by this script, run in a checkout of commit 2c1d336.

Never run it with later code. The point of the files is that a release wrote them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from lookalike.peers import synthetic_panel
from tests.server.live import in_thread

STATES = {"states": {"price": "Close"}, "horizon": 5}
SHORT = STATES | {"features": ["return_5", "volatility_5"], "k": 7}
PANEL = {"dataset": "panel", "features": ["size", "value"], "target": "return", "missing": "drop"}
TRAILING = PANEL | {"target_timing": "trailing"}
MODELS = {
    "default": {"dataset": "bars", **STATES},
    "volume": {"dataset": "bars", **STATES, "states": {"price": "Close", "volume": "Volume"}},
    "volatility": {"dataset": "bars", **STATES, "target": "forward_volatility"},
    "direction": {"dataset": "bars", **STATES, "target": "forward_direction"},
    "explicit": {
        "dataset": "bars",
        **SHORT,
        "scaler": "robust",
        "metric": "manhattan",
        "weights": "distance",
        "aggregation": "median",
        "shrinkage": 0.25,
        "spacing": 3,
        "quantiles": [0.01, 0.5, 0.99],
        "lags": {"return_5": 1},
        "embargo": "2d",
        "window": "1y",
        "refit_every": "3mo",
    },
    "split and hole": {"dataset": "broken", **SHORT},
    "known after": {"dataset": "hours", **SHORT},
    "local midnight": {"dataset": "midnights", **SHORT},
    "ranks": TRAILING | {"horizon": 1, "scaler": "rank", "within": "sector", "k": 5},
    "third month": TRAILING | {"horizon": 3, "scaler": "quantile", "metric": "cosine"},
    "untimed": PANEL | {"dataset": "untimed"},
}
DATES = {"bars": "2020-06-01", "broken": "2021-01-04", "hours": "2021-03-05T10:30:00Z"}
DATES |= {"midnights": "2019-05-01T04:00:00Z", "panel": "2002-06-30"}
STUDY = {"features": ["size", "value"], "returns": "return", "returns_timing": "trailing", "k": 3}


def bars(count, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "Date": np.busday_offset("2019-01-01", np.arange(count)),
            "Close": (100 * np.exp(random.normal(0, 0.01, count).cumsum())).round(2),
            "Volume": random.integers(1000, 9000, count),
        }
    )


def upload(client):
    daily, panel = bars(620, 0), synthetic_panel(12, 40).drop("true_mean", "true_volatility")
    client.upload("bars", daily[:600], time="Date")
    client.append("bars", daily[600:610])
    split = pl.when(pl.int_range(pl.len()) < 500).then(pl.col("Close") * 4).otherwise("Close")
    broken = bars(560, 1).with_columns(Close=split)
    client.upload("broken", pl.concat([broken[:80], broken[470:]]), time="Date")
    hours = np.datetime64("2021-03-01T00", "us") + np.arange(150) * np.timedelta64(1, "h")
    client.upload("hours", bars(150, 2).with_columns(Date=hours), time="Date", known_after="1h")
    client.upload("midnights", bars(120, 3).write_csv().encode(), time="Date", timezone="EST5EDT")
    client.upload("panel", panel, time="time", entity="entity")
    client.upload("untimed", panel.select("size", "value", "return")[:100])
    return daily


def requests(client, jobs):
    for dataset in client.datasets():
        yield "GET", f"/v1/datasets/{dataset.name}", None
        yield "GET", f"/v1/datasets/{dataset.name}/rows?offset={dataset.rows - 12}", None
    for model in client.models():
        for info in client.versions(model.name):
            path, asked = f"/v1/models/{info.name}", {"version": info.version}
            query = dict.fromkeys(info.features, 0.01) | {"sector": "energy"}
            sent = [{name: query[name] for name in (*info.features, info.spec.within) if name}]
            yield "GET", f"{path}/versions/{info.version}", None
            yield "POST", f"{path}/predict", asked | {"queries": sent}
            if date := DATES.get(info.dataset):
                yield "POST", f"{path}/predict", asked
                yield "POST", f"{path}/predict", asked | {"as_of": date}
                yield "POST", f"{path}/neighbors", asked | {"as_of": date, "k": 2}
    for job in jobs:
        yield "GET", f"/v1/jobs/{job.id}", None
        yield "GET", f"/v1/jobs/{job.id}/rows?limit=5", None


def main(folder):
    with in_thread(folder / "data") as live:
        client = live.client
        daily = upload(client)
        for name, spec in MODELS.items():
            client.fit(name, **spec)
        client.append("bars", daily[610:])
        client.append("bars", daily[605:606].with_columns(Close=99.5), overwrite=True)
        client.refit("default")
        client.refit("explicit", cutoff="2020-12-31")
        client.delete_dataset("untimed")
        jobs = [
            client.start_backtest("default", grid={"k": [5, 20]}),
            client.start_peer_study("panel", **STUDY, window=12, step=6, horizon=6),
        ]
        for job in jobs:
            client.wait(job.id)
        answers = []
        for method, path, body in requests(client, jobs):
            reply = live.http.request(method, path, json=body).raise_for_status().json()
            answers.append(
                json.dumps({"method": method, "path": path, "body": body, "reply": reply})
            )
    (folder / "data" / "lock").unlink(missing_ok=True)
    (folder / "answers.json").write_text("[\n" + ",\n".join(answers) + "\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

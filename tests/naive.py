"""Slow, obviously right references for the forecasting rules.

Rows are dicts with a naive `datetime` under "time", text under "entity" and None for a missing
cell. A spec is a dict of the fields that a user sends.
"""

import calendar
import re
from datetime import datetime, timedelta

import numpy as np

TICK = timedelta(microseconds=1)


def add(time, span, sign=1):
    count, unit = re.fullmatch(r"(\d+)(\w+)", span).groups()
    count = sign * int(count)
    if unit in "dh":
        return time + timedelta(hours=count * (24 if unit == "d" else 1))
    year, month = divmod(time.year * 12 + time.month - 1 + count, 12)
    last = calendar.monthrange(year, month + 1)[1]
    at_end = time.day == calendar.monthrange(time.year, time.month)[1]
    return time.replace(year=year, month=month + 1, day=last if at_end else min(time.day, last))


def known_at(row, own, clock, spec):
    """When the label of `row`, one of its entity's rows `own`, is known; None if never."""
    if "label_time" in spec:
        return row[spec["label_time"]]
    if isinstance(spec["horizon"], str):
        return add(row["time"], spec["horizon"])
    times = [other["time"] for other in own]
    if len(own) > 1 and clock.index(times[-1]) - clock.index(times[-2]) == 1:
        times += [time for time in clock if time > times[-1]]
    later = times.index(row["time"]) + spec["horizon"]
    return times[later] if later < len(times) else None


def states(rows, spec):
    """Every row with its features, label and timing, in arrival order."""
    clock = sorted({row["time"] for row in rows})
    out = []
    for number, row in enumerate(rows):
        own = sorted((r for r in rows if r["entity"] == row["entity"]), key=lambda r: r["time"])
        bar = [other["time"] for other in own].index(row["time"])

        def cell(name, step, own=own, bar=bar):
            return own[bar + step][name] if 0 <= bar + step < len(own) else None

        x = [cell(name, -spec.get("lags", {}).get(name, 0)) for name in spec["features"]]
        y = cell(spec["target"], spec["horizon"] if spec.get("target_timing") == "trailing" else 0)
        if spec.get("accumulate") == "sum":
            cells = [cell(spec["target"], step + 1) for step in range(spec["horizon"])]
            y = None if None in cells else sum(cells)
        known = known_at(row, own, clock, spec)
        usable = known and max(row["time"] + TICK, add(known, spec.get("embargo", "0d")))
        out.append(
            {"row": number, "time": row["time"], "entity": row["entity"], "bar": bar, "y": y}
            | {"raw": np.array(x, float), "known": known, "usable": usable or datetime.max}
            | {"group": row[spec["within"]] if "within" in spec else ""}
        )
    for state in out:
        state["x"] = ranked(state["raw"], state["time"], out, spec)
    return out


def ranked(x, as_of, all_states, spec):
    if spec.get("scaler") != "rank":
        return x
    return share_below(x, np.array([s["raw"] for s in live(all_states, spec, as_of)]))


def live(all_states, spec, as_of):
    """Each entity's latest state, unless it is over `max_age` older than the latest of all."""
    past = [s for s in all_states if as_of is None or s["time"] <= as_of]
    latest = {s["entity"]: s for s in sorted(past, key=lambda s: s["time"])}
    now = max(s["time"] for s in past)
    return [
        s for _, s in sorted(latest.items()) if add(s["time"], spec.get("max_age", "15d")) >= now
    ]


def share_below(x, table):
    shares = []
    for value, column in zip(x, table.T, strict=True):
        present = column[~np.isnan(column)]
        count = (present < value).sum() + (present == value).sum() / 2
        shares.append(np.nan if np.isnan(value) else count / len(present) if len(present) else 0.5)
    return np.array(shares)


def training(all_states, spec):
    """The rows that can be neighbours, in tie order."""
    kept = [s for s in all_states if s["y"] is not None]
    kept = [s for s in kept if spec.get("missing") == "median" or not np.isnan(s["x"]).any()]
    return sorted(kept, key=lambda s: (s["usable"], s["time"], s["entity"], s["row"]))


def usable(pool, spec, time):
    """As of `time`, or the live fold's rows if it is None."""
    newest = time or max(s["usable"] for s in pool if s["usable"] != datetime.max)
    oldest = add(newest, spec["window"], -1) if "window" in spec else datetime.min
    return [s for s in pool if oldest < s["usable"] <= (time or datetime.max)]


def cutoff(pool, spec, as_of):
    every = spec.get("refit_every", "auto")
    if every == "1mo":
        return datetime(as_of.year, as_of.month, 1)
    if every == "1w":
        return datetime(as_of.year, as_of.month, as_of.day) - timedelta(days=as_of.weekday())
    if every != "auto":
        return max((time for time in every if time <= as_of), default=None)
    last = None
    for time in sorted({s["usable"] for s in pool if s["usable"] <= as_of}):
        since = last and sum(last < s["usable"] <= time for s in pool)
        if last is None or 10 * since >= len(usable(pool, spec, last)):
            last = time
    return last


def distance_under(table, spec):
    """The distance function learned from a fold's (n, d) values."""
    scaler, metric = spec.get("scaler", "standard"), spec.get("metric", "euclidean")
    empty = np.isnan(table).all(axis=0)
    median = np.nanmedian(np.where(empty, 0, table), axis=0)
    table = np.where(np.isnan(table), median, table)
    flat = np.ptp(table, axis=0) <= 1e-12 * np.abs(table).max(axis=0)
    ignored = empty if scaler == "none" and metric != "mahalanobis" else flat

    def prepared(x):
        x = np.where(np.isnan(x), median, x)
        return share_below(x, table) if scaler == "quantile" else x

    values = np.array([prepared(x) for x in table])
    low, middle, high = np.percentile(values, [25, 50, 75], axis=0)
    center, spread = {
        "standard": (values.mean(axis=0), values.std(axis=0)),
        "robust": (middle, high - low),
        "minmax": (values.min(axis=0), np.ptp(values, axis=0)),
    }.get("standard" if metric == "mahalanobis" else scaler, (0, 1))
    unit = np.where(ignored, 0, 1 / np.where(spread == 0, 1, spread))
    scale = unit * spec.get("feature_weights", 1)
    matrix = np.array(spec.get("matrix", np.eye(table.shape[1])))
    if metric == "mahalanobis":
        scores = (values - center) * unit
        matrix = np.linalg.pinv(scores.T @ scores / len(scores), 1e-10)

    def distance(a, b):
        a, b = prepared(a), prepared(b)
        gap = (a - b) * scale
        if metric == "cosine":
            a, b = (a - center) * scale, (b - center) * scale
            if not (a.any() and b.any()):
                return float(a.any() or b.any())
            return ((a / np.linalg.norm(a) - b / np.linalg.norm(b)) ** 2).sum() / 2
        return np.abs(gap).sum() if metric == "manhattan" else np.sqrt(max(gap @ matrix @ gap, 0))

    return distance


def candidates(all_states, spec, x, as_of, group=""):
    """The fold's cutoff, and the query's whole range with distances, in tie order."""
    pool = training(all_states, spec)
    cut = as_of and cutoff(pool, spec, as_of)
    fold = [] if as_of and cut is None else usable(pool, spec, cut)
    if not fold:
        return None, []
    if np.isnan(x).any() and spec.get("missing") != "median":
        return cut, []
    distance = distance_under(np.array([s["x"] for s in fold]), spec)
    rows = fold if spec.get("pool") == "fold" else usable(pool, spec, as_of)
    rows = [s for s in rows if group is not None and s["group"] == group]
    return cut, [s | {"distance": distance(x, s["x"])} for s in rows]


def nearest(rows, spec):
    chosen = []
    for row in sorted(rows, key=lambda s: s["distance"]):
        mates = [c for c in chosen if c["entity"] == row["entity"]]
        if all(abs(c["bar"] - row["bar"]) > spec.get("spacing", 0) for c in mates):
            chosen.append(row)
    if len(chosen) < spec["k"]:
        return []
    return [c for c in chosen[: spec["k"]] if c["distance"] <= spec.get("max_distance", np.inf)]


def weights(near, spec):
    distances = np.array([s["distance"] for s in near])
    raw = np.ones(len(near))
    if spec.get("weights") == "distance":
        raw = (distances == 0) * 1.0 if (distances == 0).any() else 1 / distances
    return raw / raw.sum()


def overlap(a, b, shared):
    if a is b:
        return 1
    share = 1 if a["entity"] == b["entity"] else shared
    (a0, a1), (b0, b1) = ((s["time"], s["known"] or s["time"]) for s in (a, b))
    if a0 == a1 or b0 == b1:
        return share * (a0 == a1 == b0 == b1)
    common = (min(a1, b1) - max(a0, b0)).total_seconds()
    return share * max(common, 0) / np.sqrt((a1 - a0).total_seconds() * (b1 - b0).total_seconds())


def effective_k(near, spec, shared):
    w = weights(near, spec)
    return 1 / (w @ np.array([[overlap(a, b, shared) for a in near] for b in near]) @ w)


def forecast(near, rows, spec):
    """The fields of a result, from its neighbours and the rows of its range."""
    w, y = weights(near, spec), [s["y"] for s in near]
    if isinstance(y[0], str):
        shares = {label: w[np.array(y) == label].sum() for label in y}
        best = [label for label in shares if shares[label] > max(shares.values()) - 1e-12]
        shares = {label: share for label, share in shares.items() if share}
        return {"prediction": best[0], "tie": len(best) > 1, "probabilities": shares}

    def quantile(level):
        return min(value for value in y if w[np.array(y) <= value].sum() >= level - 1e-12)

    point = quantile(0.5) if spec.get("aggregation") == "median" else w @ y
    shrinkage = spec.get("shrinkage", 0)
    return {
        "prediction": (1 - shrinkage) * point + shrinkage * np.mean([s["y"] for s in rows]),
        "std": np.sqrt(w @ (y - w @ y) ** 2),
        "quantiles": {str(level): quantile(level) for level in (0.1, 0.5, 0.9)},
    }

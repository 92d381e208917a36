"""A store that is killed at random, again and again: python -m benchmarks.pressure kills [COUNT]

Each life is a forked process that checks what the last one acknowledged, and then appends, refits,
prunes, replaces and deletes until SIGKILL. Without HTTP or a start-up, most kills land in a write.
"""

import multiprocessing
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import polars as pl

from lookalike import forecast, tables
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.store import Store, log, segments

BATCH = 3
SPEC = ModelSpec(dataset="d", features=["x"], target="y", k=1, scaler="none", quantiles=[0.5])

Backend(device="cpu").start()  # once, before the forks: loading Numba would dominate a life


def batch(number, like=None):
    rows = pl.DataFrame({"x": range(number * BATCH, (number + 1) * BATCH), "y": number})
    return tables.from_frame(rows, ReadOptions(), like)


def state(store):
    """Batches appended, the model's version, and the batch that is the other dataset, if any."""
    rows, version = store.datasets.newest("d").frame, store.models.version("m")
    assert rows["x"].to_list() == list(range(rows.height // BATCH * BATCH))
    fitted = store.models.fitted(version)
    assert forecast.predict(fitted, [[1e7]]).frame["prediction"][0] == version.info.revision - 1
    segments.scrub(store.database)
    assert store.problems() == []
    named = {row["file"] for row in store.database.query("SELECT file FROM named_files")}
    assert {path.name for path in store.database.files.iterdir()} == named
    other = len(store.datasets.all()) > 1 and int(store.datasets.newest("e").frame["y"][0])
    return rows.height // BATCH, version.info.version, other


def live(directory, seed, pipe):
    """Sends its state, and then before each write what that will make it."""
    log._MAX_INLINE = 4  # so that kills meet compactions
    store, chance = Store(directory, Backend(device="cpu"), Cache()), random.Random(seed)
    if not store.models.all():
        store.datasets.create("d", batch(0))
        store.models.fit("m", SPEC)
    batches, version, other = state(store)
    pipe.send(("start", (batches, version, other)))
    while True:
        write = chance.choice(["append", "append", "fit", "prune", "replace", "delete"])
        batches, version = batches + (write == "append"), version + (write == "fit")
        existed, other = other, {"replace": other + 1, "delete": False}.get(write, other)
        pipe.send((write, (batches, version, other)))
        if write == "append":
            store.datasets.append("d", lambda like, number=batches - 1: batch(number, like))
        elif write == "fit":
            store.models.fit("m", SPEC)
        elif write == "prune":
            store.models.prune("m", 2)
        elif write == "replace":
            store.datasets.create("e", batch(other), replace=True)
        elif existed:
            store.datasets.delete("e")


def run(count=1000, seed=0):
    context, chance, cut = multiprocessing.get_context("forkserver"), random.Random(seed), Counter()
    context.set_forkserver_preload([__name__, "benchmarks.limits"])
    allowed, writes = [(1, 1, False)], 0
    with tempfile.TemporaryDirectory() as folder:
        for life in range(count + 1):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=live, args=(Path(folder), chance.random(), theirs))
            process.start()
            theirs.close()
            told = [ours.recv()]
            assert told[0][1] in allowed, (life, told[0], allowed)
            time.sleep(chance.uniform(0.005, 0.06))
            process.kill()
            process.join()
            assert process.exitcode == -9
            with ours, suppress(EOFError):
                while True:
                    told.append(ours.recv())
            # The last write may be whole or absent. The one before it was acknowledged.
            allowed, writes = [state for _, state in told[-2:]], writes + max(0, len(told) - 2)
            cut[told[-1][0]] += life < count
    print(f"{count} kills, during {dict(cut)}; none of {writes} acknowledged writes was lost")

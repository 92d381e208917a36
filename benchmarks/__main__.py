"""Everything that users call, beside the best peer, in one run: `python -m benchmarks`."""

import argparse
import platform
from pathlib import Path
from statistics import geometric_mean

from benchmarks import backtest, search, service
from benchmarks.results import HEADER, chart
from lookalike.runtime import threads

SUITES = {
    "headline": search.headline,
    "large": search.large,
    "awkward": search.awkward,
    "served": service.served,
    "backtest": backtest.results,
    "memory": service.memory,
    "commands": service.commands,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
parser.add_argument("--chart", type=Path, help="Write an SVG chart here.")
given = parser.parse_args()

print(f"{platform.machine()}, {threads.count()} threads\n\n{HEADER}")
results = {suite: [] for suite in given.suites}
for suite, found in results.items():
    for result in SUITES[suite]():
        found.append(result)
        print(result.row(), flush=True)
if "large" in results:
    mean = geometric_mean(result.ratio for result in results["large"])
    print(f"\nGeometric mean of the batch searches over HTTP: {mean:.1f}")
if given.chart:
    given.chart.write_text(chart([result for found in results.values() for result in found]))

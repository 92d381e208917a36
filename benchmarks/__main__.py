"""What users call, beside the best peer: `python -m benchmarks [SECTION ...]`.

Each section runs in a process of its own. To add one, write a function that yields `Result`s, name
it in `SECTIONS`, and put `<!-- NAME -->` and `<!-- end -->` where its table belongs in a page.
"""

import argparse
import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from benchmarks import machine
from benchmarks.results import HEADER, chart, measure, replace_table

SECTIONS = {
    "correlated": "search:correlated",
    "gaussian": "search:uncorrelated",
    "correlated-avx2": "search:correlated",
    "gaussian-avx2": "search:uncorrelated",
    "awkward": "search:awkward",
    "growth": "search:growth",
    "one-query": "service:one_query",
    "served": "service:served",
    "backtest": "backtest:results",
    "settings": "backtest:settings",
    "paths": "paths:results",
    "host": "host:results",
    "python": "python:results",
    "nightly": "nightly:results",
    "outcomes": "outcomes:results",
    "peers": "peers:results",
    "joins": "joins:results",
    "memory": "service:memory",
    "commands": "service:commands",
}
DOCS = Path(__file__).parents[1] / "docs"


def run(name, avx2):
    """A section's caption and results. Libraries read their instruction set as they load."""
    caption = machine.describe(avx2)
    print(f"\n## {name}\n\n{caption}\n\n{HEADER}", flush=True)
    with (
        mock.patch.dict(os.environ, machine.environment(avx2)),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return caption, process.submit(measure, SECTIONS[name]).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sections", nargs="*", help=f"By default, all: {', '.join(SECTIONS)}.")
    parser.add_argument("--avx2", action="store_true", help="Hold Lookalike and its peers to AVX2.")
    parser.add_argument("--write", action="store_true", help="Put the tables into docs/.")
    given, found, failed = parser.parse_args(), {}, []
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"no section is called {', '.join(sorted(unknown))}")
    usual = [name for name in SECTIONS if machine.has_avx512() or not name.endswith("-avx2")]
    for name in given.sections or usual:
        began = time.perf_counter()
        try:
            caption, found[name] = run(name, given.avx2 or name.endswith("-avx2"))
        except Exception:  # The other sections' figures are still worth having.
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"\n({time.perf_counter() - began:.0f} s)")
        for page in DOCS.glob("*.md") if given.write else ():
            replace_table(page, name, caption, found[name])
    if given.write and not given.sections:
        charted = [each for name in found if not name.endswith("-avx2") for each in found[name]]
        (DOCS / "performance.svg").write_text(chart(charted))
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

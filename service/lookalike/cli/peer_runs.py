"""What the peer commands do with their flags."""

import sys
from pathlib import Path
from typing import Any, TypeVar

from lookalike import frames, peers, tables
from lookalike.cli import compiling, peer_text
from lookalike.cli.saving import Outputs, save, save_frame
from lookalike.cli.values import typed, whole
from lookalike.errors import InvalidInputError
from lookalike.frames import peers as peer_frames
from lookalike.peers import demo
from lookalike.report.peers import render
from lookalike.runtime import cluster
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.peers import PeerSpec, PeersRequest, PeerStudyRequest
from lookalike.specs.validation import parse
from lookalike.tables.table import split_list

R = TypeVar("R", bound=PeerSpec)


def at_a_date(flags: dict[str, Any]) -> None:
    request = _request(PeersRequest, flags | {"covariance": "covariance" in flags})
    path = Outputs.checked(flags.get("file", Path()), flags.get("covariance"), None).report
    table = _table(flags)
    with compiling.announced():
        answer = peers.at(table, request, _backend(flags))
    if path:
        named = request.entities is not None
        save_frame(path, peer_frames.covariance(answer.frame, answer.covariance, named, "polars"))
    print(answer.json().decode() if flags["as_json"] else peer_text.estimates(table, answer))


def through_time(flags: dict[str, Any]) -> None:
    ks = {"k": [*map(whole, split_list(flags["k"]))]} if "k" in flags else {}
    request = _request(PeerStudyRequest, flags | ks)
    outputs = Outputs.checked(flags.get("file", Path()), flags.get("report"), flags.get("rows"))
    runner = cluster.runner(flags.get("scheduler"))
    table = _table(flags)
    with compiling.announced():
        study = peers.study(table, request, _backend(flags), runner)
    if flags["demo"]:
        study.result.verdict.findings.insert(0, demo.LABEL)
    if flags["as_json"]:
        print(study.result.model_dump_json(indent=2))
    else:
        peer_text.show_study(table, study.result)
    if outputs.rows:
        save_frame(outputs.rows, study.rows)
    if outputs.report:
        save(outputs.report, render(study.result, study.rows).encode())


def _request(kind: type[R], flags: dict[str, Any]) -> R:
    fields = typed({name: value for name, value in flags.items() if name in kind.model_fields})
    fields |= {name: split_list(flags[name]) for name in ("features", "entities") if name in flags}
    return parse(kind, (demo.SPEC if flags["demo"] else {}) | fields)


def _table(flags: dict[str, Any]) -> tables.Table:
    """Columns of times and entities that the user did not name are found by their usual names."""
    if flags["demo"] == ("file" in flags):
        raise InvalidInputError("Give either a FILE or --demo, which generates a panel.")
    if flags["demo"]:
        print(demo.LABEL, file=sys.stderr)
        return tables.from_frame(demo.synthetic_panel(), ReadOptions(time="time", entity="entity"))
    body = frames.read_path(flags["file"])
    return tables.read_market_file(body, parse(ReadOptions, flags["reading"]))[0]


def _backend(flags: dict[str, Any]) -> Backend:
    return Backend(flags.get("engine", "auto"), flags.get("device", "auto"))

"""What the peer commands do with their flags, and how their answers are shown."""

import sys
from dataclasses import replace
from typing import Any

from lookalike import frames, tables
from lookalike.cli import compiling, saving
from lookalike.cli.advice import as_flags
from lookalike.cli.inputs import compute
from lookalike.cli.plain_text import aligned, printable
from lookalike.cli.rich_text import as_grid, new_console, show_verdict
from lookalike.cli.values import joins, typed, whole
from lookalike.errors import InvalidInputError
from lookalike.frames import peers as peer_frames
from lookalike.local.peers import Peers
from lookalike.peers import PeerAnswer, demo
from lookalike.report import peer_tables, words
from lookalike.report.units import Cadence
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.peers import (
    Coverage,
    PeerSpec,
    PeersRequest,
    PeerStudyRequest,
    PeerStudyResult,
)
from lookalike.specs.validation import parse
from lookalike.tables import Table
from lookalike.tables.table import split_list

_PEERS_SHOWN = 5


def at_a_date(flags: dict[str, Any]) -> None:
    path = flags.get("covariance")
    request = _request(PeersRequest, flags | {"covariance": path is not None})
    saving.check(flags.get("file"), flags.get("join"), covariance=path)
    table = _table(flags)
    with compiling.announced():
        answer = _peers(request, flags).fit(table, joins=joins(flags.get("join"))).answer(**request)
    if path:
        named = "entities" in request
        matrix = peer_frames.covariance(answer.frame, answer.covariance, named, "polars")
        saving.save_frame(path, matrix)
    print(answer.json().decode() if flags["as_json"] else _estimates(table, answer))


def through_time(flags: dict[str, Any]) -> None:
    ks = {"k": [*map(whole, split_list(flags["k"]))]} if "k" in flags else {}
    request = _request(PeerStudyRequest, flags | ks)
    report, rows = flags.get("report"), flags.get("rows")
    saving.check(flags.get("file"), flags.get("join"), report=report, rows=rows)
    table = _table(flags)
    with compiling.announced():
        study = (
            _peers(request, flags)
            .fit(table, joins=joins(flags.get("join")))
            .study(scheduler=flags.get("scheduler"), **request)
        )
    if flags["demo"]:
        study.result.verdict.findings.insert(0, demo.LABEL)
    if flags["as_json"]:
        print(study.result.model_dump_json(indent=2))
    else:
        _show_study(table, study.result)
    name = flags["file"].name if "file" in flags else "a synthetic panel"
    saving.save_results(replace(study, dataset=name), report, rows)


def _request(kind: type[PeerSpec], flags: dict[str, Any]) -> dict[str, Any]:
    """The fields that were given, checked before the file is read."""
    fields = typed({name: value for name, value in flags.items() if name in kind.model_fields})
    fields = (demo.SPEC if flags["demo"] else {}) | fields
    parse(kind, fields)
    return fields


def _peers(request: dict[str, Any], flags: dict[str, Any]) -> Peers:
    spec = {name: value for name, value in request.items() if name in PeerSpec.model_fields}
    return Peers(**spec, **compute(flags.get("engine"), flags.get("device")))


def _table(flags: dict[str, Any]) -> tables.Table:
    """Columns of times and entities that the user did not name are found by their usual names."""
    if flags["demo"] == ("file" in flags):
        raise InvalidInputError("Give either a FILE or --demo, which generates a panel.")
    if flags["demo"]:
        print(demo.LABEL, file=sys.stderr)
        return tables.from_frame(demo.synthetic_panel(), ReadOptions(time="time", entity="entity"))
    body = frames.read_path(flags["file"])
    return tables.read_market_file(
        body, parse(ReadOptions, flags["reading"]), uses=[flags["returns"]]
    )[0]


def _estimates(table: Table, answer: PeerAnswer) -> str:
    summary, results = answer.summary, answer.frame.to_dicts()
    period = Cadence.per(summary.periods_per_year).name.replace("bar", "period")
    header = ("Entity", "Mean", "Volatility", "Own mean", "Own vol.")
    figures = aligned(header, [_estimate(result) for result in results])
    peers = ["Nearest peers", *(printable(_nearest(result)) for result in results)]
    lines = [
        _read(table),
        *["The returns were read as percentages."] * (summary.returns_unit == "percent"),
        f"Estimates per {period} at {words.moment(summary.time)}, from {summary.k} peers' last "
        f"{summary.window:,} returns",
        "",
        *map("   ".join, zip(figures, peers, strict=True)),
        "",
        _coverage(summary.coverage),
    ]
    return "\n".join(lines)


def _show_study(table: Table, result: PeerStudyResult) -> None:
    console = new_console()
    console.print(_read(table), peer_tables.scope(result), sep="\n")
    console.print(as_grid(peer_tables.scores(result)))
    if len(result.by_k) > 1:
        console.print(as_grid(peer_tables.ks(result)))
    if result.portfolios:
        console.print(as_grid(peer_tables.portfolios(result)))
    console.print(as_grid(peer_tables.coverage(result)))
    show_verdict(console, result.verdict)


def _read(table: Table) -> str:
    read = f"Read {table.frame.height:,} rows: time {table.time!r}, entity {table.entity!r}."
    return "\n".join([read, *(printable(as_flags(note)) for note in table.notes)])


def _estimate(result: dict[str, Any]) -> list[str]:
    forms = {"mean": "+.2%", "volatility": ".2%", "own_mean": "+.2%", "own_volatility": ".2%"}
    figures = (words.number(result[name], form) for name, form in forms.items())
    return [printable(result["entity"]), *figures]


def _nearest(result: dict[str, Any]) -> str:
    names = ", ".join(peer["entity"] for peer in result["peers"][:_PEERS_SHOWN])
    return as_flags(result["reason"] or "") or names + ", ..." * (
        len(result["peers"]) > _PEERS_SHOWN
    )


def _coverage(counts: Coverage) -> str:
    causes = {
        "too few peers": counts.too_few_peers,
        "no group": counts.no_group,
        "too short a history of their own": counts.short_history,
        "features filled with the middle value": counts.filled_cells,
    }
    said = "".join(f"; {cause}: {count:,}" for cause, count in causes.items() if count)
    return f"Estimated: {counts.estimated:,} of {counts.entities:,}{said}."

"""Peers and their studies as text for a terminal."""

from typing import Any

from lookalike.cli.plain_text import aligned, printable
from lookalike.cli.rich_text import as_grid, new_console, show_verdict
from lookalike.peers import PeerAnswer
from lookalike.report import peer_tables, words
from lookalike.specs.peers import Coverage, PeerStudyResult
from lookalike.tables import Table

_PEERS_SHOWN = 5


def estimates(table: Table, answer: PeerAnswer) -> str:
    summary, results = answer.summary, answer.frame.to_dicts()
    header = ("Entity", "Mean", "Volatility", "Own mean", "Own vol.")
    figures = aligned(header, [_estimate(result) for result in results])
    peers = ["Nearest peers", *(printable(_nearest(result)) for result in results)]
    lines = [
        _read(table),
        f"Estimates per period at {words.moment(summary.time)}, from {summary.k} peers' last "
        f"{summary.window:,} returns",
        "",
        *map("   ".join, zip(figures, peers, strict=True)),
        "",
        _coverage(summary.coverage),
    ]
    return "\n".join(lines)


def show_study(table: Table, result: PeerStudyResult) -> None:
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
    return f"Read {table.frame.height:,} rows: time {table.time!r}, entity {table.entity!r}."


def _estimate(result: dict[str, Any]) -> list[str]:
    forms = {"mean": "+.2%", "volatility": ".2%", "own_mean": "+.2%", "own_volatility": ".2%"}
    figures = (words.number(result[name], form) for name, form in forms.items())
    return [printable(result["entity"]), *figures]


def _nearest(result: dict[str, Any]) -> str:
    names = ", ".join(peer["entity"] for peer in result["peers"][:_PEERS_SHOWN])
    return result["reason"] or names + ", ..." * (len(result["peers"]) > _PEERS_SHOWN)


def _coverage(counts: Coverage) -> str:
    causes = {
        "too few peers": counts.too_few_peers,
        "no group": counts.no_group,
        "too short a history of their own": counts.short_history,
        "features filled with the middle value": counts.filled_cells,
    }
    said = "".join(f"; {cause}: {count:,}" for cause, count in causes.items() if count)
    return f"Estimated: {counts.estimated:,} of {counts.entities:,}{said}."

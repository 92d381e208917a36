"""Fundamental peers at a date."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import polars as pl
from pydantic_core import from_json

from lookalike import frames
from lookalike.client.calls import Options, Steps, json_call, path_of, send
from lookalike.frames import peers as peer_frames
from lookalike.specs.keywords import (
    PeersRequestKeywords,
)
from lookalike.specs.peers import PeersRequest, PeersSummary
from lookalike.specs.validation import parse

# JSON has no types for a column that is all null.
_RESULTS = {
    "entity": pl.String(),
    "peers": pl.List(pl.Struct({"entity": pl.String, "distance": pl.Float64})),
    **dict.fromkeys(("mean", "volatility", "own_mean", "own_volatility"), pl.Float64()),
    "periods": pl.Int64(),
    "reason": pl.String(),
}


def peers(
    client: Options, /, name: str, **fields: Unpack[PeersRequestKeywords]
) -> Steps[frames.Frame]:
    """A row of estimates per entity of the latest period at or before `as_of`."""
    reply = yield from _ask(name, fields)
    return peer_frames.estimates(_results(reply), client.output)


def peer_neighbors(
    client: Options, /, name: str, **fields: Unpack[PeersRequestKeywords]
) -> Steps[frames.Frame]:
    """A row per peer behind those estimates, nearest first."""
    reply = yield from _ask(name, fields)
    return peer_frames.neighbors(_results(reply), client.output)


def peer_covariance(
    client: Options, /, name: str, **fields: Unpack[PeersRequestKeywords]
) -> Steps[frames.Frame]:
    """Per period, labelled by entity, with no gaps: ready for an optimiser."""
    reply = yield from _ask(name, {**fields, "covariance": True})
    matrix, named = np.array(reply["covariance"], float), fields.get("entities") is not None
    return peer_frames.covariance(_results(reply), matrix, named, client.output)


def peer_summary(
    client: Options, /, name: str, **fields: Unpack[PeersRequestKeywords]
) -> Steps[PeersSummary]:
    """The period that `as_of` picks, its window, and what became of its entities."""
    return PeersSummary.model_validate((yield from _ask(name, fields)))


def _ask(name: str, fields: Mapping[str, Any]) -> Steps[dict[str, Any]]:
    asked = parse(PeersRequest, frames.plain(fields))
    path = path_of("datasets", name, "peers")
    reply = yield from send(json_call("POST", path, asked, repeatable=True))
    return dict(from_json(reply.content))


def _results(reply: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(reply["results"], _RESULTS)

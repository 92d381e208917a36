"""Fundamental peers at a date."""

from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from lookalike import frames
from lookalike.client.calls import Operations, Steps, json_call, operation, path_of, send
from lookalike.frames import peers as peer_frames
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


class PeerOperations(Operations):
    """Each takes a peer spec, `as_of` and `entities` as keywords."""

    @operation
    def peers(self, /, name: str, **fields: Any) -> Steps[Any]:
        """A row of estimates per entity of the latest period at or before `as_of`."""
        reply = yield from _ask(name, fields)
        return peer_frames.estimates(_results(reply), self.output)

    @operation
    def peer_neighbors(self, /, name: str, **fields: Any) -> Steps[Any]:
        """A row per peer behind those estimates, nearest first."""
        reply = yield from _ask(name, fields)
        return peer_frames.neighbors(_results(reply), self.output)

    @operation
    def peer_covariance(self, /, name: str, **fields: Any) -> Steps[Any]:
        """Per period, labelled by entity, with no gaps: ready for an optimiser."""
        reply = yield from _ask(name, fields | {"covariance": True})
        matrix, named = np.array(reply["covariance"], float), fields.get("entities") is not None
        return peer_frames.covariance(_results(reply), matrix, named, self.output)

    @operation
    def peer_summary(self, /, name: str, **fields: Any) -> Steps[PeersSummary]:
        """The period that `as_of` picks, its window, and what became of its entities."""
        return PeersSummary.model_validate((yield from _ask(name, fields)))


def _ask(name: str, fields: dict[str, Any]) -> Steps[dict[str, Any]]:
    asked = parse(PeersRequest, frames.plain(fields))
    path = path_of("datasets", name, "peers")
    reply = yield from send(json_call("POST", path, asked, repeatable=True))
    return dict(from_json(reply.content))


def _results(reply: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(reply["results"], _RESULTS)

"""What `lookalike forecast` finds, as the document that `--json` prints."""

import json
from dataclasses import asdict
from typing import Any

from lookalike import forecast
from lookalike.cli.prices import Market
from lookalike.errors import InvalidInputError
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import ModelSpec


def compute(
    market: Market, spec: ModelSpec, as_of: str | None, where: dict[str, str]
) -> dict[str, Any]:
    """`results` are those of the predict route, each with its `neighbors` added."""
    fitted = forecast.fit(market.table, spec, Backend(**where), Cache())
    answer = forecast.predict(fitted, as_of=as_of)
    results = json.loads(answer.json())
    if all(result["prediction"] is None for result in results):
        raise InvalidInputError(f"There is no forecast. {results[0]['reason']}")
    nearest = json.loads(forecast.neighbors(fitted, as_of=as_of).json())
    return {
        "columns": asdict(market.columns),
        "notes": list(market.table.notes),
        "rows": market.table.frame.height,
        "features": fitted.summary.features,
        "target": fitted.summary.target,
        "horizon": spec.horizon,
        "k": spec.k,
        "device": answer.device,
        "results": [
            {**result, "neighbors": near["neighbors"]}
            for result, near in zip(results, nearest, strict=True)
        ],
    }

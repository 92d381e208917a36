"""Earlier formats' specs, with each default that has since changed written out."""

from typing import Any


def pin_format_1(spec: dict[str, Any], summary: dict[str, Any]) -> dict[str, Any]:
    """`summary` is what the version's fit, or a backtest's result, says of the same spec."""
    pinned = {
        "features": spec.get("features") or summary["features"],
        "method": "plain",
        "holes": "bridge",
        "max_age": "0s",
    }
    if spec.get("states"):
        pinned["states"] = spec["states"] | {"jumps": "keep"}
    if spec.get("target_timing") == "trailing":
        pinned["accumulate"] = "last"
    return spec | pinned

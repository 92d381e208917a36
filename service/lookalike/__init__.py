"""Point-in-time market forecasts from exact nearest neighbours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lookalike.client import AsyncClient, Client
    from lookalike.local.model import Model
    from lookalike.local.peers import Peers
    from lookalike.report.results import Results

__all__ = ["AsyncClient", "Client", "Model", "Peers", "Results"]
__version__ = "0.2.0"

# Imported on first use: a client needs no Numba, and `--help` needs neither.
_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Model": "local.model",
    "Peers": "local.peers",
    "Results": "report.results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lookalike' has no attribute {name!r}")
    return getattr(import_module(f"lookalike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

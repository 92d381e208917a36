"""The k nearest rows within a range of rows per query: arrays in, arrays out, always exact."""

from lookalike.search.backend import Backend, Status
from lookalike.search.index import Index, Neighbors
from lookalike.search.metric import Metric

__all__ = ["Backend", "Index", "Metric", "Neighbors", "Status"]

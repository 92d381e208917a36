"""Queries as users send them."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypeAlias

import polars as pl
from numpy.typing import NDArray

Queries: TypeAlias = Sequence[Mapping[str, Any] | Sequence[Any]] | NDArray[Any] | pl.DataFrame
AsOf: TypeAlias = str | date | Sequence[str | date | None] | NDArray[Any] | pl.Series

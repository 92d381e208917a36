"""A call of `predict` or `neighbors` in one form, and its answer as a flat table.

The SDK and the in-process model both go through here, which is why they behave alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import polars as pl
from pydantic_core import from_json

from lookalike import frames
from lookalike.errors import InvalidInputError
from lookalike.frames.zones import as_written
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.predictions import PredictRequest
from lookalike.specs.times import to_moment
from lookalike.specs.validation import parse

AS_OF = "as_of"  # the optional column of a frame of queries
_FEW_CELLS = 4096
_BY_LEVEL = {"quantiles": "quantile", "expected_shortfall": "shortfall"}


@dataclass(frozen=True, eq=False)
class Question:
    """Queries that came as a frame are in `frame`; everything else is in `request`."""

    request: PredictRequest
    frame: pl.DataFrame | None = None
    by_position: bool = False

    @classmethod
    def of(
        cls,
        queries: Any,
        as_of: Any,
        k: Any,
        version: Any = None,
        entities: Any = None,
        columns: Any = None,
    ) -> Self:
        frame, queries = None, _as_rows(queries)
        if frames.kind_of(queries) == "pandas" and queries.ndim == 1:
            dated = isinstance(queries.name, date)  # a row of a frame that is indexed by time
            queries = queries.to_frame().T.infer_objects() if dated else queries.to_dict()
        if frames.kind_of(queries) == "numpy" and queries.ndim == 1 and frames.is_unnamed(queries):
            queries = [queries]
        if isinstance(queries, Mapping) and _is_one_query(queries):
            queries = [queries]
        if kind := _with_paths(queries):
            queries = queries.to_dict("records") if kind == "pandas" else queries.to_dicts()
        if frames.kind_of(queries) == "numpy" and _is_small_matrix(queries):
            queries = queries.tolist()
        by_position = frames.is_unnamed(queries)
        if not isinstance(queries, list | tuple | None):
            frame, queries = frames.to_polars(queries), None
            if frames.is_sequence(as_of):
                frame, as_of = _with_times(frame, as_of), None
            if frame.is_empty():  # The reader takes no table without rows.
                frame, queries = None, []
        if frames.is_sequence(as_of):
            as_of = list(as_of)
        fields = {
            "queries": queries,
            "k": k,
            "version": version,
            "entities": entities,
            "columns": columns,
        }
        request = parse(PredictRequest, {**from_json(frames.json_bytes(fields)), "as_of": as_of})
        return cls(request, frame, by_position and frame is not None)

    @property
    def count(self) -> int:
        """How many queries were sent."""
        return len(self.request.queries or ()) if self.frame is None else self.frame.height

    def with_rows(self, frame: pl.DataFrame, columns: Sequence[ColumnInfo]) -> Self:
        """With the frame that was read from the queries. Its times are put back as they were
        written, since the dataset's own conventions say what they mean."""
        infos = {info.name: info for info in columns if info.type == "time"}
        typed = (as_written(one, infos[one.name]) if one.name in infos else one for one in frame)
        return replace(self, frame=pl.DataFrame(typed))

    def arguments(self) -> tuple[Any, Any, int | None, list[str] | None, list[str] | None]:
        """The `queries`, `as_of`, `k`, `entities` and `columns` to forecast with."""
        request, frame = self.request, self.frame
        if frame is None:
            return request.queries, request.as_of, request.k, request.entities, request.columns
        as_of: Any = request.as_of
        if AS_OF in frame.columns:
            if as_of is not None:
                raise _twice()
            frame, as_of = frame.drop(AS_OF), frame[AS_OF]
        return (
            frame.to_numpy() if self.by_position else frame,
            as_of,
            request.k,
            request.entities,
            request.columns,
        )


def _is_one_query(cells: Mapping[str, Any]) -> bool:
    """Not columns: its only lists are the N prices of a `path_N`."""
    return not frames.holds_columns(
        {
            name: cell
            for name, cell in cells.items()
            if not (frames.is_sequence(cell) and str(name).lower() == f"path_{len(cell)}")
        }
    )


def _with_paths(queries: Any) -> str | None:
    """The kind of a frame that has lists of prices in its cells, which no table holds."""
    kind = frames.kind_of(queries)
    names = getattr(queries, "columns", ()) if kind in ("pandas", "polars") else ()
    paths = [name for name in names if str(name).lower().startswith("path_")]
    listed = any(frames.is_sequence(next(iter(queries[name]), None)) for name in paths)
    return kind if listed else None


def _is_small_matrix(array: Any) -> bool:
    """Reading one as a table would cost more, column by column, than answering it."""
    return bool(array.ndim == 2 and array.dtype == "float64" and 0 < array.size <= _FEW_CELLS)


def _with_times(frame: pl.DataFrame, as_of: Any) -> pl.DataFrame:
    if AS_OF in frame.columns:
        raise _twice()
    if len(as_of) != frame.height:
        raise InvalidInputError(
            f"as_of has {len(as_of)} times for {frame.height} queries; give one, or one per query."
        )
    if isinstance(as_of, list | tuple):
        as_of = [None if time is None else to_moment(time) for time in as_of]
    return frame.with_columns(pl.Series(AS_OF, as_of))


def _as_rows(queries: Any) -> Any:
    """A pandas Series that is indexed by time is a column, and any other is one query."""
    is_series = frames.kind_of(queries) == "pandas" and queries.ndim == 1
    return queries.to_frame() if is_series and queries.index.dtype.kind == "M" else queries


def _twice() -> InvalidInputError:
    return InvalidInputError("as_of is given both as a column and on its own; keep one of them.")


def present(
    answer: pl.DataFrame,
    version: int,
    device: str,
    queries: Any,
    otherwise: frames.Output,
    times: ColumnInfo | None = None,
) -> frames.Frame:
    """An answer as the kind of table that the queries were. pandas forecasts keep their index."""
    of_neighbors = "neighbors" in answer.columns
    flat = _neighbors(answer) if of_neighbors else _forecasts(answer)
    flat = frames.restore_times(flat, times)
    stamps = pl.DataFrame({"version": [version], "device": [device]})
    flat = flat.hstack([stamp.new_from_index(0, flat.height) for stamp in stamps])
    kind, queries = frames.kind_of(queries), _as_rows(queries)
    if kind == "pandas" and queries.ndim == 2 and not of_neighbors:
        return flat.to_pandas().set_axis(queries.index.repeat(_outcomes(answer)))
    return frames.convert(flat, kind or otherwise)


def _outcomes(answer: pl.DataFrame) -> int:
    """How many rows each query has."""
    return max(1, answer["target", "horizon"].n_unique()) if "horizon" in answer.columns else 1


def _forecasts(answer: pl.DataFrame) -> pl.DataFrame:
    """A row per query, with a column for each quantile or class."""
    columns = []
    for column in answer:
        if prefix := _BY_LEVEL.get(column.name):
            columns += [level.alias(f"{prefix}_{level.name}") for level in column.struct.unnest()]
        elif column.name.endswith("probabilities"):
            columns += _probabilities(column)
        else:
            columns.append(column)
    return pl.DataFrame(columns)


def _probabilities(votes: pl.Series) -> list[pl.Series]:
    """A column per class that any query's neighbours have; null where there is no forecast."""
    labels = votes.map.keys().explode(empty_as_null=False).drop_nulls().unique().sort()
    prefix = votes.name.replace("probabilities", "probability")
    none = votes.map.len().cast(pl.Float64) * 0
    return [votes.map.get(label).fill_null(none).alias(f"{prefix}_{label}") for label in labels]


def _neighbors(answer: pl.DataFrame) -> pl.DataFrame:
    """A row per neighbour. A query that has none keeps one row, for its `reason`."""
    apart = {"time": "query_time", "entity": "query_entity", "target": "target_name"}
    queries = pl.int_range(answer.height, eager=True) // _outcomes(answer)
    numbered = answer.rename(apart, strict=False).insert_column(0, queries.alias("query"))
    flat = numbered.explode("neighbors", empty_as_null=True).unnest("neighbors")
    flat = flat.unnest("published", separator="_") if "published" in flat.columns else flat
    if "columns" not in flat.columns:
        return flat
    taken = {*flat.columns, "version", "device"}
    asked = flat["columns"].struct.unnest()
    return flat.drop("columns").hstack(asked.rename(lambda n: f"column_{n}" if n in taken else n))

"""What `Model` and `Peers` have in common: where they search, and how they are kept and shown."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel

from lookalike import frames, tables
from lookalike.local import saved
from lookalike.report import notebook
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.keywords import PathLike
from lookalike.specs.settings import Compute
from lookalike.specs.validation import parse

S = TypeVar("S", bound=BaseModel)

_shared_backend = functools.cache(Backend)  # models share the process's probe of the device


class InProcess(ABC, Generic[S]):
    _KIND: ClassVar[saved.Kind]
    _SPEC: type[S]

    def __init__(self, spec: S, engine: str, device: str, output: frames.Output | None) -> None:
        self.spec = spec
        self._compute = parse(Compute, {"engine": engine, "device": device})
        self._backend = _shared_backend(self._compute.engine, self._compute.device)
        self._output = output

    def save(self, path: PathLike) -> None:
        """Write the spec and the rows to one file, which later releases open too. No pickle."""
        saved.write(path, self._snapshot())

    @classmethod
    def load(cls, path: PathLike, *, engine: str = "auto", device: str = "auto") -> Self:
        """Open what `save` wrote. It answers as it did, on any engine."""
        return cls._of(saved.read(path, cls._KIND), engine, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._snapshot(), self._compute.engine, self._compute.device)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, _: object) -> Self:
        """Rows and fits are replaced, never changed, so a copy shares them."""
        twin = copy.copy(self)
        twin.spec = self.spec.model_copy(deep=True)
        return twin

    def __repr__(self) -> str:
        facts, settings = self._described()
        lines = [*facts, *(f"{name}: {said}" for name, said in settings.items())]
        return notebook.text(notebook.call(self._KIND, self.spec), lines)

    def _repr_html_(self) -> str:
        from lookalike.report.page import TextTable  # it loads plotly

        facts, settings = self._described()
        table = [TextTable(["Setting", "What it did"], list(settings.items()), 2)] * bool(settings)
        return notebook.to_html(notebook.call(self._KIND, self.spec), facts, *table)

    def _settings(self, **fitted: Any) -> saved.SavedSettings:
        return saved.SavedSettings(
            kind=self._KIND,
            spec=self.spec.model_dump(mode="json"),
            named=sorted(self.spec.model_fields_set),
            output=self._output,
            **fitted,
        )

    @classmethod
    def _of(cls, snapshot: saved.Snapshot, engine: str, device: str) -> Self:
        settings, made = snapshot.settings, object.__new__(cls)
        spec = parse(cls._SPEC, settings.spec)
        # A field whose default has changed since then now counts as given.
        changed = spec.model_dump(exclude_defaults=True)
        spec = cls._SPEC.model_construct({*settings.named, *changed}, **dict(spec))
        InProcess.__init__(made, spec, engine, device, settings.output)
        if snapshot.current:
            made._restore(settings, snapshot.current, snapshot.fitted or snapshot.current)
        return made

    @abstractmethod
    def _snapshot(self) -> saved.Snapshot: ...

    @abstractmethod
    def _restore(
        self, kept: saved.SavedSettings, current: saved.Rows, fitted: saved.Rows
    ) -> None: ...

    @abstractmethod
    def _described(self) -> tuple[list[str], dict[str, str]]:
        """A few facts, and what each setting did."""


def read_table(
    data: Any, options: Mapping[str, Any], find_keys: bool = False, uses: Sequence[str] = ()
) -> tables.Table:
    """A frame, records or a file, read as an upload would be. `uses` are columns of the spec."""
    if isinstance(data, tables.Table):
        return data
    chosen = parse(ReadOptions, frames.with_index_keys(data, dict(options)))
    return read_rows(data, chosen, find_keys=find_keys and "time" not in options, uses=uses)


def read_rows(
    data: Any, options: ReadOptions, like: tables.Table | None = None, **finding: Any
) -> tables.Table:
    source = frames.source(data, options.names)
    if isinstance(source, bytes):
        return tables.read(source, options, like=like, **finding)
    return tables.from_frame(source, options.model_copy(update={"names": None}), like, **finding)

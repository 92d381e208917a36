"""The Parquet files of a data directory, and what a start does with those it did not expect.

A file is a draft until the commit that names it, and gets its own name before the write is
acknowledged. So a draft that the catalogue lacks was never committed, but any other file that it
lacks may be the only copy of somebody's rows.
"""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from lookalike.store.disk import sync_directory

FILES = "files"
SET_ASIDE = "set-aside"
SUFFIX = ".parquet"
ABOUT = "lookalike"  # the key of a file's metadata that says whose rows it holds

_DRAFT = ".draft"

_logger = logging.getLogger(__name__)


def draft_of(path: Path) -> Path:
    return path.with_name(path.name + _DRAFT)


def open_file(path: Path) -> BinaryIO:
    """The draft is tried first, since it may be renamed at any moment."""
    try:
        return draft_of(path).open("rb")
    except FileNotFoundError:
        return path.open("rb")


def publish(path: Path) -> None:
    """After the commit. If this fails the draft serves, and the next start tries again."""
    with suppress(OSError):
        draft_of(path).replace(path)
        sync_directory(path.parent)


def remove(path: Path) -> None:
    draft_of(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def reconcile(directory: Path, named: Collection[str]) -> None:
    """Make `files` hold what the catalogue names, deleting only drafts that it does not."""
    files, aside = directory / FILES, directory / SET_ASIDE
    for draft in list(files.glob(f"*{_DRAFT}")):
        if draft.stem in named:
            publish(files / draft.stem)
        else:
            draft.unlink()
    for path in set_aside(directory):
        if path.name in named and not (files / path.name).exists():
            path.rename(files / path.name)  # the catalogue that names it is back
    for path in sorted(files.glob(f"*{SUFFIX}")):
        if path.name not in named:
            aside.mkdir(exist_ok=True)
            _logger.warning(
                "The catalogue is older than %s, which holds %s. It was moved to %s; upload it "
                "to get its rows back.",
                path.name,
                _about(path),
                aside,
            )
            path.rename(aside / path.name)


def set_aside(directory: Path) -> list[Path]:
    return list((directory / SET_ASIDE).glob(f"*{SUFFIX}"))


def _about(path: Path) -> str:
    with suppress(pl.exceptions.PolarsError, OSError, KeyError), path.open("rb") as file:
        return pl.read_parquet_metadata(file)[ABOUT]
    return "rows of unknown origin"

"""`lookalike backup`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import DataDir, given


def backup(
    destination: Annotated[Path, typer.Argument(help="A directory that does not exist yet.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the data directory, even while a server uses it.

    To restore, start a server with the copy as its --data-dir.
    """
    from lookalike.server.settings import Settings
    from lookalike.store.backup import back_up

    directory = Settings.load(**given(data_dir=data_dir)).data_dir
    back_up(directory, destination)
    print(f"Copied {directory} to {destination}")

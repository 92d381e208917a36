"""`lookalike serve`."""

import functools
from typing import Annotated

from lookalike.cli.garbage import uncollected
from lookalike.cli.options import DataDir, Device, Engine, Scheduler, flag, given


def serve(
    host: Annotated[str | None, flag("127.0.0.1 by default; any other needs an API key.")] = None,
    port: Annotated[int | None, flag("8000 by default; 0 takes a free one.")] = None,
    data_dir: DataDir = None,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    demo: Annotated[bool, flag("Add a model named demo, on S&P 500 bars.", "--demo")] = False,
) -> None:
    """Run the HTTP server.

    Each flag is also a variable, such as LOOKALIKE_PORT. LOOKALIKE_API_KEY sets the key.
    """
    with uncollected():
        from lookalike.cli import compiling
        from lookalike.server import running
        from lookalike.server.settings import Settings

    flags = given(host=host, port=port, data_dir=data_dir, engine=engine, device=device)
    settings = Settings.load(**flags, **given(scheduler=scheduler, demo=demo or None))
    with compiling.announced():
        running.serve(settings, functools.partial(print, flush=True))

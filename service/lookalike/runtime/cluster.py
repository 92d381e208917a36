"""Running a job's chunks on Dask workers. Dask is imported only once a scheduler is named."""

import re
from collections.abc import Callable
from importlib.util import find_spec

from lookalike.errors import DeviceError, InvalidInputError, quoted
from lookalike.runtime.runner import LocalRunner, Runner

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)


def check(scheduler: str) -> None:
    """Raise what is wrong with an address or with this installation, without connecting."""
    found = _ADDRESS.fullmatch(scheduler)
    if not (found and 0 < int(found[1]) < 2**16):
        raise InvalidInputError(
            f"{quoted(scheduler)} is not a scheduler's address; write it as in tcp://HOST:8786."
        )
    if find_spec("distributed") is None:
        raise DeviceError("A scheduler needs Dask; install Lookalike with its extra `cluster`.")


def runner(
    scheduler: str | None,
    progress: Callable[[float], object] = lambda share: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Runner:
    """Runs chunks on the scheduler's workers, or in this process if there is no scheduler."""
    if scheduler is None:
        return LocalRunner(progress, cancelled)
    check(scheduler)
    from lookalike.runtime.dispatch import ClusterRunner

    return ClusterRunner(scheduler, progress, cancelled)

"""The protocol, written once: an operation is a generator that yields calls and gets replies.

`Client` and `AsyncClient` differ only in the few lines that drive such a generator.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator, Mapping
from dataclasses import dataclass, field
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    get_args,
    overload,
)
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from lookalike import errors
from lookalike.frames import Output
from lookalike.specs.names import check_name
from lookalike.specs.replies import PROBLEM, Problem
from lookalike.specs.signatures import spelled_out

P = ParamSpec("P")
T = TypeVar("T")

_WAITS = (0.1, 0.5, 2.0)  # seconds before each further attempt
_LONGEST_WAIT = 30.0


@dataclass(frozen=True)
class Call:
    """`repeatable` says that doing it twice is harmless, as a GET always is."""

    method: str
    path: str
    params: Mapping[str, Any] = field(default_factory=dict)
    content: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = False


# A float asks the driver to sleep that many seconds.
Steps: TypeAlias = Generator[Call | float, Any, T]


def path_of(resource: str, name: str, *rest: object) -> str:
    return "/".join(["/v1", resource, quote(check_name(name), safe=""), *map(str, rest)])


def json_call(method: str, path: str, fields: BaseModel, **options: Any) -> Call:
    content = fields.model_dump_json(exclude_unset=True).encode()
    return Call(
        method, path, content=content, headers={"Content-Type": "application/json"}, **options
    )


def send(call: Call) -> Steps[httpx.Response]:
    """A successful reply, or the exception that the same work raises in process.

    It tries again only if the server did nothing or if the call is repeatable.
    """
    waits = iter(_WAITS)
    while True:
        outcome: httpx.Response | httpx.TransportError = yield call
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            return outcome
        error = _error(call, outcome)
        wait = next(waits, None)
        if wait is None or not (isinstance(error, errors.BusyError) or _may_retry(call, outcome)):
            raise error
        asked = (
            outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
        )
        yield min(max(wait, float(asked) if asked.isdecimal() else 0.0), _LONGEST_WAIT)


def _may_retry(call: Call, outcome: httpx.Response | httpx.TransportError) -> bool:
    if isinstance(outcome, httpx.NetworkError | httpx.RemoteProtocolError):
        return call.repeatable or call.method == "GET" or isinstance(outcome, httpx.ConnectError)
    return False


def _error(call: Call, outcome: httpx.Response | httpx.TransportError) -> errors.LookalikeError:
    server = outcome.request.url.netloc.decode()
    if isinstance(outcome, httpx.TransportError):
        unsent = isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout)
        remedy = (
            "check the URL, and that `lookalike serve` is running"
            if unsent or call.repeatable or call.method == "GET"
            else "the write is either whole or absent, so look before sending it again"
        )
        cause = str(outcome) or type(outcome).__name__
        return errors.UnreachableError(f"No answer from {server} ({cause}); {remedy}.")
    if outcome.headers.get("content-type") != PROBLEM:
        return errors.LookalikeError(
            f"{server} answered {outcome.status_code} {outcome.reason_phrase}, but not as "
            "Lookalike does; check the URL and any proxy."
        )
    return Problem.model_validate_json(outcome.content).exception()


class Options(Protocol):
    """What an operation reads of the client that runs it."""

    output: Output
    piece_bytes: int


class _Blocking(Protocol):
    def _drive(self, steps: Steps[T]) -> T: ...


class _Awaiting(Protocol):
    async def _drive_async(self, steps: Steps[T]) -> T: ...


class operation(Generic[P, T]):  # lower case, like `property`
    """Makes a generator a method of `Client`, and a coroutine method of `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Options, P], Steps[T]]) -> None:
        def blocking(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client._drive(steps(client, *args, **kwargs))

        async def awaiting(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return await client._drive_async(steps(client, *args, **kwargs))

        self._blocking, self._awaiting = _described(blocking, steps), _described(awaiting, steps)

    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        method = self._awaiting if hasattr(owner, "_drive_async") else self._blocking
        return method.__get__(client, owner)


def _described(method: Any, steps: Callable[..., Any]) -> Any:
    """With the operation's name, help and parameters, and the type of its result."""
    signature = inspect.signature(spelled_out(steps))
    client, *parameters = signature.parameters.values()
    functools.update_wrapper(method, steps).__dict__["__signature__"] = inspect.Signature(
        [inspect.Parameter("self", client.kind), *parameters],
        return_annotation=get_args(signature.return_annotation)[-1],
    )
    return method

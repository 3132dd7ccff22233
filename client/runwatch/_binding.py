"""Turns one shared function into a method of the blocking and of the asyncio classes.

The function's first parameter is the object's `_core`. Methods keep its signature, for type
checkers, `inspect` and `help`.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, get_args

from runwatch._arguments import SYMPTOMS, blame, explained
from runwatch._transport.blocking import drive

P = ParamSpec("P")
C = TypeVar("C")
C_co = TypeVar("C_co", covariant=True)
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_AS_IT_IS = object()


class HasCore(Protocol[C_co]):
    @property
    def _core(self) -> C_co: ...


def described_as(
    model: Callable[..., Any], method: F, *, name: str = "", returns: object = _AS_IT_IS
) -> F:
    """Gives `method` the name, text and parameters of `model`, after a `self`."""
    signature = inspect.signature(model)
    parameters = list(signature.parameters.values())
    if parameters and parameters[0].name in ("self", "caller", "holding"):
        del parameters[0]
    itself = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = signature.replace(parameters=[itself, *parameters])
    if returns is not _AS_IT_IS:
        signature = signature.replace(return_annotation=returns)
    method.__name__ = method.__qualname__ = name or model.__name__
    method.__doc__ = model.__doc__
    vars(method)["__signature__"] = signature
    return method


def blocking(
    function: Callable[Concatenate[C, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[HasCore[C], P], R]:
    def method(self: HasCore[C], /, *args: P.args, **options: P.kwargs) -> R:
        try:
            return drive(function(self._core, *args, **options))
        except SYMPTOMS:
            blame(method, (self, *args), options)
            raise

    return described_as(function, method)


def awaited(
    function: Callable[Concatenate[C, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[HasCore[C], P], Coroutine[Any, Any, R]]:
    async def method(self: HasCore[C], /, *args: P.args, **options: P.kwargs) -> R:
        try:
            return await function(self._core, *args, **options)
        except SYMPTOMS:
            blame(method, (self, *args), options)
            raise

    return described_as(function, method)


def direct(function: Callable[Concatenate[C, P], R]) -> Callable[Concatenate[HasCore[C], P], R]:
    def method(self: HasCore[C], /, *args: P.args, **options: P.kwargs) -> R:
        return function(self._core, *args, **options)

    return explained(described_as(function, method))


def iterating(
    function: Callable[Concatenate[C, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate[HasCore[C], P], Generator[R, None, None]]:
    def method(self: HasCore[C], /, *args: P.args, **options: P.kwargs) -> Generator[R, None, None]:
        return _iterate(function(self._core, *args, **options))

    item = get_args(inspect.signature(function).return_annotation)[0]
    returns = Generator[item, None, None]  # type: ignore[valid-type]
    return explained(described_as(function, method, returns=returns))


def _iterate(items: AsyncGenerator[R, None]) -> Generator[R, None, None]:
    try:
        while True:
            yield drive(anext(items))
    except StopAsyncIteration:
        return
    finally:
        drive(items.aclose())

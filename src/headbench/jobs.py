"""Methods that can be waited for or watched."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from headbench.results import Result

P = ParamSpec("P")
R = TypeVar("R", bound=Result)


class Runner(Protocol):
    def _supervise(self, start: Callable[[], Iterator[R]]) -> Iterator[R]: ...


class Job(Generic[P, R]):
    """Call it for the final result, or call its `stream` for ever better ones."""

    def __init__(self, runner: Runner, method: Callable[Concatenate[Any, P], Iterator[R]]) -> None:
        self._runner = runner
        self._method = method
        update_wrapper(self, method.__get__(runner))

    def stream(self, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        return self._runner._supervise(lambda: self._method(self._runner, *args, **kwargs))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return deque(self.stream(*args, **kwargs), maxlen=1)[0]


class job(Generic[P, R]):
    """Makes a `Job` of a method that yields ever better results."""

    def __init__(self, method: Callable[Concatenate[Any, P], Iterator[R]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, runner: Runner, owner: type | None = None) -> Job[P, R]:
        return Job(runner or owner, self._method)

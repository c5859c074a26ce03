"""Methods that can be waited for or watched, and what all of them need around them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import torch

from headbench.errors import HeadbenchError
from headbench.knockouts.lab import Lab, PromptRecords
from headbench.results import Result

P = ParamSpec("P")
R = TypeVar("R", bound=Result)

_SMALLEST_BUDGET = 32  # tokens


class Runner:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._used: dict[str, PromptRecords] = {}

    def prompts(self) -> Iterator[dict[str, Any]]:
        """The token ids behind the latest result, one record a prompt."""
        return (record for records in list(self._used.values()) for record in records())

    def share_time(self, pause: Callable[[], None]) -> None:
        """Have `pause` called between small steps. It may use this bench, or raise to cancel the work."""
        self._lab.model.share_time(pause)

    def _supervise(self, start: Callable[[], Iterator[R]]) -> Iterator[R]:
        """Run a job and label its results. If memory runs out, halve the batches and resume from the caches."""
        lab, results = self._lab, None
        used: dict[str, PromptRecords] = {}
        try:
            while True:
                try:
                    with self._step(used):
                        results = results or start()
                        result = next(results, None)
                except (RuntimeError, MemoryError) as error:
                    self._shrink(error)
                    results = None
                    continue
                if result is None:
                    return
                result.model, result.settings = lab.info.name, result.settings | lab.stamp
                self._used = used
                yield result
        finally:
            lab.store.flush()

    @contextmanager
    def _step(self, used: dict[str, PromptRecords]) -> Iterator[None]:
        """Nothing set here outlasts a step, so the caller's own torch code is not affected."""
        outer, self._lab.used = self._lab.used, used
        precision = torch.backends.cuda.matmul.fp32_precision
        torch.backends.cuda.matmul.fp32_precision = "tf32" if self._lab.info.dtype == "tf32" else "ieee"
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.backends.cuda.matmul.fp32_precision = precision
            self._lab.used = outer

    def _shrink(self, error: Exception) -> None:
        model, text = self._lab.model, str(error).lower()
        if not (isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text):
            raise error
        if model.budget <= _SMALLEST_BUDGET or model.team.size > 1:  # one process alone cannot start again
            raise HeadbenchError(
                f"out of memory on {model.device}; free some, or try a shorter prompt or a smaller model"
            ) from error
        model.budget //= 2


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

    def __get__(self, runner: Runner, owner: Any = None) -> Job[P, R]:
        return Job(runner or owner, self._method)  # on the class itself, for help()

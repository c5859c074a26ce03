"""Turns a measurement of single prompts into a score that refines, is cached and resumes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from headbench.knockouts.evaluator import finite
from headbench.knockouts.lab import Lab
from headbench.progress import Progress
from headbench.results import Array, Score


@dataclass(frozen=True)
class Sampler:
    """A score's definition, for one model and one choice of settings."""

    n: int
    key: object
    """All that the value for a prompt depends on, besides the model and the prompt's index."""
    settings: dict[str, Any]
    batches: Callable[[range], Iterable[range]]
    measure: Callable[[range], Array]
    """Every head's value on some prompts, [prompt, layer, head]."""


def runs_of(size: int) -> Callable[[range], Iterable[range]]:
    return lambda prompts: (prompts[start : start + size] for start in range(0, len(prompts), size))


def refine(lab: Lab, name: str, sampler: Sampler) -> Iterator[Score]:
    """The score over ever more prompts. Each prompt's values are stored, so a smaller n is exact too."""
    key = [name, sampler.key]
    samples = np.empty((sampler.n, *lab.model.shape), np.float32)
    total, squares = np.zeros((2, *lab.model.shape))
    done = 0

    def add(values: Array) -> Score:
        nonlocal done, total, squares
        samples[done : done + len(values)] = values
        done += len(values)
        total = total + values.sum(0, dtype=np.float64)
        squares = squares + np.square(values, dtype=np.float64).sum(0)
        variance = np.maximum(squares - total**2 / done, 0) / (done - 1 if done > 1 else np.nan)
        return Score(
            name, total / done, np.sqrt(variance / done), done, settings=sampler.settings | {"n": done}
        )

    while done < sampler.n:
        # Looked up each time round, since another job may have carried this score further.
        stored = lab.store.get(key)
        if stored is not None and len(stored) > done:
            yield add(stored[done : sampler.n])
            continue
        lab.on_progress(Progress(name, done, sampler.n))
        batch = next(iter(sampler.batches(range(done, sampler.n))))
        score = add(finite(sampler.measure(batch)))
        if (stored := lab.store.get(key)) is None or len(stored) < done:
            lab.store.put(key, samples[:done])
        yield score

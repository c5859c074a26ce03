"""A score's running mean and standard error."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from headbench.heads import Head, Shape
from headbench.results import Array, Score


class Tally:
    def __init__(self, name: str, shape: Shape, settings: dict[str, Any], unscored: Iterable[Head] = ()) -> None:
        self.n = 0
        self._name = name
        self._settings = settings
        self._total, self._squares = np.zeros((2, *shape))
        for head in unscored:
            self._total[head] = np.nan

    def add(self, values: Array) -> Score:
        """Count in some prompts' values, [prompt, layer, head], and return the score so far."""
        self.n = n = self.n + len(values)
        self._total += values.sum(0, dtype=np.float64)
        self._squares += np.square(values, dtype=np.float64).sum(0)
        variance = np.maximum(self._squares - self._total**2 / n, 0) / (n - 1 if n > 1 else np.nan)
        return Score(self._name, self._total / n, np.sqrt(variance / n), n, settings=self._settings | {"n": n})

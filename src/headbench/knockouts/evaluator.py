"""Measures sets of knockouts on one task, and remembers every row of every set."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from headbench.engine.ablation import Replacement, ablate
from headbench.engine.model import Model
from headbench.errors import HeadbenchError
from headbench.heads import Head
from headbench.knockouts.methods import Method
from headbench.progress import OnProgress, Progress
from headbench.results import Array, Effect, Estimate
from headbench.tasks.task import Task

HeadSet = frozenset[Head]
INTACT: HeadSet = frozenset()
SHARE = 8  # a batch of rows takes this share of the budget, which leaves room for as many variants


class Evaluator:
    def __init__(
        self, model: Model, task: Task, method: Method, settings: dict[str, Any], on_progress: OnProgress
    ) -> None:
        self.model = model
        self.task = task
        self.method = method
        self.settings = settings
        self._on_progress = on_progress
        self._values: dict[HeadSet, Array] = {}

    def values(self, heads: Iterable[Head]) -> Array:
        """The metric on each row with `heads` out; NaN where it is still to be measured."""
        return self._values.setdefault(frozenset(heads), np.full(len(self.task.rows), np.nan, np.float32))

    def effects(self, heads: Iterable[Head]) -> Array:
        """The damage on each row."""
        return self.values(heads) - self.values(INTACT)

    def effect(self, heads: Iterable[Head]) -> Effect:
        damage, metric = Estimate.of(self.effects(heads)), Estimate.of(self.values(heads))
        return Effect(damage.value, damage.stderr, damage.n, metric.value, metric.stderr)

    def batches(self, rows: range) -> list[range]:
        lengths = [len(self.task.rows[row].tokens) - 1 for row in rows]
        return [rows[batch.start : batch.stop] for batch in self.model.batches(lengths, SHARE)]

    def measure(self, sets: Iterable[Iterable[Head]], label: str) -> Iterator[None]:
        """Measure the intact model and `sets`, yielding whenever more rows are known for all of them."""
        wanted = [frozenset(heads) for heads in sets]
        for rows in self.batches(range(len(self.task.rows))):
            if self.measure_rows(wanted, rows, Progress(label, rows.start, len(self.task.rows))):
                yield

    def measure_rows(self, sets: Sequence[HeadSet], rows: range, progress: Progress) -> bool:
        """Measure whatever is not yet known of `sets` on one batch. Says whether there was anything."""
        part = slice(rows.start, rows.stop)
        missing = [
            heads for heads in dict.fromkeys([INTACT, *sets]) if np.isnan(self.values(heads)[part]).any()
        ]
        if not missing:
            return False
        model, batch = self.model, self.task.rows[part]
        tokens, lengths = model.pad([row.tokens for row in batch])
        positions = torch.arange(1, tokens.shape[1], device=model.device)
        read = (positions >= model.tensor([row.start for row in batch])[:, None]) & (
            positions < lengths[:, None]
        )
        # The intact model needs no replacement, and so need not wait for one.
        values = self.method.values(rows, len(positions)) if any(missing) else torch.empty(0)
        self._on_progress(progress)
        targets = tokens[:, 1:][read]
        average = (read.nonzero()[:, :1] == torch.arange(len(batch), device=model.device)) / read.sum(1)
        for indices, hidden in ablate(model, tokens[:, :-1], missing, Replacement(values), read):
            losses = (-model.log_probabilities(hidden, targets) @ average).cpu().numpy()
            for index, measured in zip(indices, finite(losses), strict=True):
                self.values(missing[index])[part] = measured
        return True


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise HeadbenchError("the model gave NaN or infinity; if it runs in 16 bits, use --dtype float32")
    return values

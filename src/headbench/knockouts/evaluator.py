"""Measures sets of knockouts on one task, and remembers every row of every set."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from headbench.engine.ablation import ablate
from headbench.engine.model import Model
from headbench.engine.replacement import Replacement
from headbench.errors import HeadbenchError
from headbench.heads import Head
from headbench.knockouts.methods import Method
from headbench.knockouts.metrics import HIGHER_IS_BETTER, Batch
from headbench.progress import OnProgress, Progress
from headbench.results import Array, Effect, Estimate
from headbench.tasks.task import Task

HeadSet = frozenset[Head]
INTACT: HeadSet = frozenset()


@dataclass
class Evaluator:
    """Every view of a task goes through its one evaluator, so no set is run twice on a row."""

    model: Model
    task: Task
    method: Method
    metric: str
    positions: str
    settings: dict[str, Any]
    on_progress: OnProgress
    _values: dict[HeadSet, Array] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return len(self.task.rows)

    @property
    def higher_is_better(self) -> bool:
        return self.metric in HIGHER_IS_BETTER

    def values(self, heads: Iterable[Head]) -> Array:
        """The metric on each row with `heads` out; NaN where it is still to be measured."""
        key = frozenset(heads)
        if key not in self._values:
            self._values[key] = np.full(self.n, np.nan, np.float32)
        return self._values[key]

    def effects(self, heads: Iterable[Head]) -> Array:
        """The damage on each row."""
        change = self.values(heads).astype(np.float64) - self.values(INTACT)
        return 0.0 - change if self.higher_is_better else change

    def estimate(self, heads: Iterable[Head]) -> Estimate:
        return Estimate.of(self.effects(heads))

    def effect(self, heads: Iterable[Head]) -> Effect:
        damage, metric = self.estimate(heads), Estimate.of(self.values(heads))
        return Effect(damage.value, damage.stderr, damage.n, metric.value, metric.stderr)

    def batches(self, rows: range, variants: int) -> Iterator[range]:
        """The more variants there are to fill the budget with, the fewer rows a batch needs."""
        lengths = (len(self.task.rows[row].tokens) - 1 for row in rows)
        return (rows[part.start : part.stop] for part in self.model.batches(lengths, min(max(variants, 8), 24)))

    def measure(self, sets: Iterable[Iterable[Head]], label: str) -> Iterator[None]:
        """Measure the intact model and `sets`, yielding whenever more rows are known for all of them."""
        team, asked = self.model.team, [frozenset(heads) for heads in sets]
        # In a team, each process knows different rows, yet all must walk the same batches.
        wanted = self.missing(asked, range(self.n)) if team.size == 1 else list(dict.fromkeys([INTACT, *asked]))

        def fill(rows: range) -> list[Array] | None:
            if missing := self.missing(wanted, rows):
                self.run(missing, rows, Progress(label, rows.start, self.n))
            return (
                [self.values(heads)[rows.start : rows.stop] for heads in wanted] if missing or team.size > 1 else None
            )

        for rows, values in team.map(fill, self.batches(range(self.n), len(wanted)) if wanted else ()):
            if values:
                for heads, measured in zip(wanted, values, strict=True):
                    self.values(heads)[rows.start : rows.stop] = measured
                yield

    def missing(self, sets: Iterable[HeadSet], rows: range) -> list[HeadSet]:
        part = slice(rows.start, rows.stop)
        return [heads for heads in dict.fromkeys([INTACT, *sets]) if np.isnan(self.values(heads)[part]).any()]

    def run(self, sets: Sequence[HeadSet], rows: range, progress: Progress) -> Tensor:
        """Measure distinct `sets` on one batch. Also returns each row's last stream, [set, row, model]."""
        model, part = self.model, slice(rows.start, rows.stop)
        batch = Batch(model, self.task.rows[part], answers=self.task.answers)
        # The intact model needs no replacement, and so need not wait for one.
        values = self.method.values(rows, batch.tokens.shape[1]) if any(sets) else torch.empty(0)
        replacement = Replacement(values, batch.first_read if self.positions == "last" else None)
        self.on_progress(progress)
        if self.metric == "kl":
            _, batch.intact = next(ablate(model, batch.tokens, [INTACT], replacement, batch.read))
        order, measured, last = [], [], []
        for indices, hidden in ablate(model, batch.tokens, sets, replacement, batch.read):
            order += indices
            measured.append(batch.metric(self.metric)(hidden))
            last.append(hidden[:, batch.last])
        for index, row_values in zip(order, finite(torch.cat(measured).cpu().numpy()), strict=True):
            self.values(sets[index])[part] = row_values if sets[index] or self.metric != "kl" else 0
        return torch.cat(last)[np.argsort(order).tolist()]


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise HeadbenchError("the model gave NaN or infinity; if it runs in 16 bits, use --dtype float32")
    return values

"""The five things that a knocked-out head's output can become."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from headbench.catalogue import POOLED
from headbench.engine.forward import head_outputs, layers
from headbench.engine.model import Model, Prompts
from headbench.errors import HeadbenchError
from headbench.progress import OnProgress, Progress
from headbench.store import Store, digest
from headbench.tasks.source import Source, random
from headbench.tasks.task import Task

MEAN_PASSAGES = 32


def mean_prompts(source: Source) -> list[list[int]]:
    """The ordinary text of the `mean` method. It is the same whatever the seed."""
    return source.texts(MEAN_PASSAGES, random(0, "mean"))


def refuse_free_prompt(method: str) -> None:
    if method not in POOLED:
        raise HeadbenchError(
            f"{method} has no meaning for a free prompt, which has no reference prompts; use mean, task-mean or zero"
        )


class Method:
    """The replacement values of one method on one task."""

    def __init__(
        self, name: str, model: Model, source: Source, task: Task, store: Store, on_progress: OnProgress
    ) -> None:
        if task.name == "prompt" and not task.answers:
            refuse_free_prompt(name)
        references = [row.reference for row in task.rows if row.reference]
        if name not in POOLED and not references and len(task.rows) < 2:
            raise HeadbenchError(f"{name} needs at least two prompts; raise n, or use mean, task-mean or zero")
        self.name = name
        self._model = model
        self._store = store
        self._on_progress = on_progress
        self._shared: Tensor | None = None
        self.prompts: Prompts = []
        """The prompts from which the values come. Under `resample`, each row takes the one at its index."""
        if name == "mean":
            self.prompts = mean_prompts(source)
        elif name not in POOLED and references:
            self.prompts = references
        elif name != "zero":
            own = [row.tokens[:-1] if task.answers else row.tokens for row in task.rows]
            self.prompts = [*own[1:], own[0]] if name == "resample" else own

    @cached_property
    def key(self) -> str:
        return digest([self.name, self.prompts])

    def values(self, rows: Sequence[int], length: int) -> Tensor:
        """The values for the first `length` positions of some rows, [layer, row, position, head, width].

        An axis along which they do not vary has size 1. Past the end of a reference prompt, its last
        position stands in.
        """
        model = self._model
        positions = torch.arange(length, device=model.device)
        if self.name == "resample":
            tokens, lengths = model.pad([self.prompts[row] for row in rows])
            return head_outputs(model, tokens, positions.minimum(lengths[:, None] - 1))
        if self._shared is None:
            self._shared = self._compute()
        if self.name == "position-mean":
            return self._shared[:, :, positions.clamp(max=self._shared.shape[2] - 1)]
        return self._shared

    def _compute(self) -> Tensor:
        model = self._model
        if self.name == "zero":
            return torch.zeros(model.shape.layers, 1, 1, 1, 1, device=model.device)
        lengths = [len(prompt) for prompt in self.prompts]
        total: Tensor | int = 0
        for batch in model.batches(lengths, share=2):
            self._on_progress(Progress("averaging heads' outputs", batch.start, len(lengths)))
            total = total + self._sums(self.prompts[batch.start : batch.stop], max(lengths))
        assert isinstance(total, Tensor)
        counts = (model.tensor(lengths)[:, None] > torch.arange(max(lengths), device=model.device)).sum(0)
        return (total / (counts.sum() if self.name in POOLED else counts[:, None, None]))[:, None]

    def _sums(self, prompts: Prompts, longest: int) -> Tensor:
        """The heads' outputs added up over some prompts, [layer, position, head, width]."""
        key = ("mean", prompts)  # stored batch by batch, so that a job that cuts in need not start again
        if self.name == "mean" and (stored := self._store.get(key)) is not None:
            return self._model.tensor(stored)
        tokens, lengths = self._model.pad(prompts)
        real = (torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None])[..., None, None]
        sums = torch.stack([(layer.outputs.float() * real).sum(0) for layer in layers(self._model, tokens)])
        if self.name not in POOLED:
            return torch.nn.functional.pad(sums, (0, 0, 0, 0, 0, longest - tokens.shape[1]))
        sums = sums.sum(1, keepdim=True)
        if self.name == "mean":
            self._store.put(key, sums.cpu().numpy())
        return sums

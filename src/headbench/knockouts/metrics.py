"""How well the model does on each row, from its last residual stream at the places that are read."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from headbench.engine.model import Model
from headbench.tasks.task import Row

HIGHER_IS_BETTER = ("probability", "accuracy", "logit-diff")


class Batch:
    """Some rows of a task. Each metric takes streams [set, place, model] and returns [set, row]."""

    def __init__(self, model: Model, rows: Sequence[Row], *, answers: bool) -> None:
        self.model = model
        self.rows = rows
        self._answers = answers
        self.tokens, lengths = model.pad([row.tokens[:-1] for row in rows])
        self.first_read = model.tensor([row.start - 1 for row in rows])
        width = self.tokens.shape[1]
        read = [i * width + at for i, row in enumerate(rows) for at in range(row.start - 1, len(row.tokens) - 1)]
        self.read = model.tensor(read)
        self._targets = model.tensor([token for row in rows for token in row.tokens[row.start :]])
        self._counts = lengths - self.first_read
        self._offsets = self._counts.cumsum(0) - self._counts  # of each row's first place
        self.intact: Tensor | None = None  # [1, place, model], which only `kl` needs

    @property
    def last(self) -> Tensor:
        """The place of each row's last position: before its answer, or at the end of running text."""
        return self._offsets if self._answers else self._offsets + self._counts - 1

    def metric(self, name: str) -> Callable[[Tensor], Tensor]:
        method: Callable[[Tensor], Tensor] = getattr(self, name.replace("-", "_"))
        return method

    def loss(self, hidden: Tensor) -> Tensor:
        return self._mean(-self.model.log_probabilities(hidden, self._targets))

    def probability(self, hidden: Tensor) -> Tensor:
        logs = self.model.log_probabilities(hidden, self._targets)
        return (logs @ self._owner).exp() if self._answers else self._mean(logs.exp())

    def accuracy(self, hidden: Tensor) -> Tensor:
        def hits(logits: Tensor, places: slice) -> Tensor:
            best = logits.max(-1)
            return (best.indices == self._targets[places]) + 0 * best.values  # which lets a NaN through

        share = self._mean(self.from_logits(hidden, hits))
        return share.floor() if self._answers else share

    def logit_diff(self, hidden: Tensor) -> Tensor:
        contrasts = [(row.wrong[0] - row.start, row.wrong[1]) for row in self.rows if row.wrong]
        offsets, wrong = self.model.tensor(contrasts).T
        places = self._offsets + offsets
        logits = self.model.chosen_logits(hidden[:, places, None], torch.stack([self._targets[places], wrong], 1))
        return logits[..., 0] - logits[..., 1]

    def kl(self, hidden: Tensor) -> Tensor:
        def divergence(logits: Tensor, places: slice) -> Tensor:
            logs = logits.log_softmax(-1)
            return (logs[0].exp() * (logs[0] - logs[1:])).sum(-1)

        assert self.intact is not None
        return self._mean(self.from_logits(torch.cat([self.intact, hidden]), divergence))

    def from_logits(self, hidden: Tensor, measure: Callable[[Tensor, slice], Tensor]) -> Tensor:
        """A `measure` of the whole vocabulary's logits, taken a few places at a time to bound the memory."""
        step = max(1, self.model.budget // 12 // len(hidden))
        parts = (slice(start, start + step) for start in range(0, hidden.shape[1], step))
        return torch.cat([measure(self.model.logits(hidden[:, places]), places) for places in parts], 1)

    @cached_property
    def _owner(self) -> Tensor:  # [place, row]
        return torch.nn.functional.one_hot(self.read // self.tokens.shape[1], len(self.rows)).float()

    def _mean(self, values: Tensor) -> Tensor:
        return values @ self._owner / self._counts

"""Runs many knockouts on one batch, and does once whatever work they have in common."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from headbench.engine.model import Model
from headbench.heads import Head


@dataclass(frozen=True)
class Replacement:
    """What knocked-out heads put out instead, and where."""

    values: Tensor  # [layer, batch, position, head, width]; any axis but the first may be 1
    start: Tensor | None = None  # [batch]: the first position that is replaced, if not all are

    def apply(self, layer: int, outputs: Tensor, heads: Tensor, positions: Tensor) -> Tensor:
        """Replace `heads` [..., batch, head] in `outputs` [..., batch, position, head, width]."""
        where = heads[..., None, :]
        if self.start is not None:
            where = where & (positions >= self.start[:, None])[..., None]
        return torch.where(where[..., None], self.values[layer].to(outputs.dtype), outputs)


@dataclass(frozen=True)
class _Branches:
    """Variants that have their heads' outputs at `layer`, and wait for their edits."""

    layer: int
    hidden: Tensor  # [state, batch, position, model]
    outputs: Tensor  # [state, batch, position, head, width]
    parents: list[int]  # the state that each branch grows from
    members: list[list[int]]  # the sets that each branch stands for


def ablate(
    model: Model, tokens: Tensor, sets: Sequence[frozenset[Head]], replacement: Replacement, places: Tensor
) -> Iterator[tuple[list[int], Tensor]]:
    """The last residual stream under each of some distinct `sets` of knockouts, at `places` in the flattened tokens.

    The sets form a tree: those that agree on all layers so far are one state, which branches at the first
    layer where they differ. The tree is walked depth first, as many states at a time as the budget holds.
    Yields some sets' indices and their streams, [set, place, model].
    """
    batch, length = tokens.shape
    width = max(1, model.budget // tokens.numel())
    embedded = model.embed(tokens)
    positions = torch.arange(length, device=model.device)
    masks = model.mask(sets)
    edits = [_by_layer(heads) for heads in sets]

    def branch(layer: int, hidden: Tensor, states: list[list[int]]) -> list[_Branches]:
        attention = model.attention(layer, hidden.flatten(0, 1), embedded.rotary[layer])
        outputs = attention.outputs().unflatten(0, (-1, batch))
        groups: dict[tuple[int, frozenset[int]], list[int]] = defaultdict(list)
        for state, members in enumerate(states):
            for member in members:
                groups[state, edits[member].get(layer, frozenset())].append(member)
        # Branches with few sets go first, so that full batches run to the end and are let go of.
        ordered = sorted(groups.items(), key=lambda group: len(group[1]))
        parts = [ordered[start : start + width] for start in range(0, len(ordered), width)]
        return [
            _Branches(layer, hidden, outputs, [key[0] for key, _ in part], [members for _, members in part])
            for part in reversed(parts)
        ]

    waiting = branch(0, embedded.hidden[None], [list(range(len(sets)))])
    while waiting:
        step = waiting.pop()
        layer, hidden, outputs = step.layer, step.hidden, step.outputs
        leaders = [members[0] for members in step.members]
        if step.parents != list(range(len(hidden))):
            parents = model.tensor(step.parents)
            outputs = outputs[parents]
            hidden = hidden[parents[:1] if len(set(step.parents)) == 1 else parents]
        if any(layer in edits[leader] for leader in leaders):
            outputs = replacement.apply(layer, outputs, masks[model.tensor(leaders), layer][:, None], positions)
        if layer + 1 < model.shape.layers:
            waiting += branch(layer + 1, model.finish(layer, hidden, outputs), step.members)
        else:
            yield (
                leaders,
                model.finish(layer, hidden.flatten(1, 2)[:, places], outputs.flatten(1, 2)[:, places]),
            )


def _by_layer(heads: frozenset[Head]) -> dict[int, frozenset[int]]:
    layers: dict[int, set[int]] = defaultdict(set)
    for layer, head in heads:
        layers[layer].add(head)
    return {layer: frozenset(members) for layer, members in layers.items()}

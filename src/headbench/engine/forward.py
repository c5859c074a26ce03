"""The plain forward pass, for reading what the heads do."""

from collections.abc import Iterator

import torch
from torch import Tensor

from headbench.engine.attention import Attention
from headbench.engine.model import Model


def layers(model: Model, tokens: Tensor) -> Iterator[tuple[Attention, Tensor]]:
    """Each layer's attention, and its heads' outputs [batch, position, head, width]."""
    embedded = model.embed(tokens)
    hidden = embedded.hidden
    for layer in range(model.shape.layers):
        attention = model.attention(layer, hidden, embedded.rotary[layer])
        outputs = attention.outputs()
        yield attention, outputs
        if layer + 1 < model.shape.layers:
            hidden = model.finish(layer, hidden, outputs)


def at(values: Tensor, positions: Tensor) -> Tensor:
    """Each prompt's own `positions` [batch, some] out of `values` [batch, position, ...]."""
    return values[torch.arange(len(values), device=values.device)[:, None], positions]


def head_outputs(model: Model, tokens: Tensor, positions: Tensor) -> Tensor:
    """Every head's output at `positions` [batch, some], as [layer, batch, some, head, width]."""
    return torch.stack([at(outputs, positions) for _, outputs in layers(model, tokens)])

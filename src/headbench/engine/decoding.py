"""Generation for several prompts in one batch, each with its own knockouts."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from headbench.engine.ablation import Replacement
from headbench.engine.forward import at
from headbench.engine.model import Model, Prompts
from headbench.heads import Head


def decode(
    model: Model,
    prompts: Prompts,
    sets: Sequence[Iterable[Head]],
    replacement: Replacement,
    steps: int,
    temperature: float = 0.0,
    seed: int = 0,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each step's logits [batch, vocabulary] and chosen tokens [batch].

    When sampling, every prompt gets the same random numbers, so that two continuations of one prompt
    differ only because their knockouts do.
    """
    tokens, lengths = model.pad(prompts)
    masks = model.mask(sets)
    edited = masks.any(2).any(0).tolist()
    rows = torch.arange(len(prompts), device=model.device)[:, None]
    generator = torch.Generator().manual_seed(seed)
    filled = tokens.shape[1]
    positions = torch.arange(filled, device=model.device)[None]
    cache: list[Tensor] = []  # a layer's keys and values, [2, batch, group, position, width]

    for step in range(steps):
        embedded = model.embed(tokens, positions)
        hidden = embedded.hidden
        for layer in range(model.shape.layers):
            attention = model.attention(layer, hidden, embedded.rotary[layer])
            new = torch.stack([attention.key, attention.value])
            if step == 0:
                cache.append(torch.nn.functional.pad(new, (0, 0, 0, steps - 1)))
                outputs = attention.outputs()
            else:
                cache[layer][:, rows, :, positions] = new.permute(1, 3, 0, 2, 4)
                attention.key, attention.value = cache[layer][..., : filled + step, :]
                outputs = attention.outputs(positions)
            if edited[layer]:
                outputs = replacement.apply(layer, outputs, masks[:, layer], positions)
            hidden = model.finish(layer, hidden, outputs)
        logits = model.logits((at(hidden, lengths[:, None] - 1) if step == 0 else hidden)[:, 0])
        chosen = _sample(logits, temperature, generator)
        yield logits, chosen
        tokens, positions = chosen[:, None], lengths[:, None] + step


def _sample(logits: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1)
    gumbel = -torch.empty(logits.shape[-1], dtype=torch.float64).exponential_(generator=generator).log()
    return (logits + temperature * gumbel.float().to(logits.device)).argmax(-1)

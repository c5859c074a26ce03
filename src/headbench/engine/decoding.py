"""Generation for several prompts in one batch, each with its own knockouts."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from headbench.engine.ablation import Replacement
from headbench.engine.forward import at, layers
from headbench.engine.model import Model, Prompts
from headbench.heads import Head


def decode(
    model: Model,
    prompts: Prompts,
    sets: Sequence[Sequence[Head]],
    values: Tensor,
    steps: int,
    *,
    from_last: bool = False,
    temperature: float = 0.0,
    seed: int = 0,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each step's logits [batch, vocabulary] and chosen tokens [batch].

    Each prompt's set of heads puts out `values` [layer, batch, 1, head, width] everywhere, or only
    `from_last` token of the prompt on. When sampling, every prompt gets the same random numbers, so that
    two continuations of one prompt differ only because their knockouts do.
    """
    tokens, lengths = model.pad(prompts)
    replacement, masks = Replacement(values), model.mask(sets)
    edited = {head.layer for heads in sets for head in heads}
    rows = torch.arange(len(prompts), device=model.device)[:, None]
    generator = torch.Generator().manual_seed(seed)
    filled = tokens.shape[1]
    positions = torch.arange(filled, device=model.device)[None]
    cache: list[Tensor] = []  # a layer's keys and values, [2, batch, group, position, width]

    if from_last:  # all before the last token is intact, so each distinct prompt is read once
        distinct = {prompt: index for index, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
        copies = [distinct[tuple(prompt)] for prompt in prompts]
        for _, attention, _ in layers(model, model.pad(list(distinct))[0]):
            cache.append(pad(torch.stack([attention.key, attention.value]), (0, 0, 0, steps - 1))[:, copies])
        positions = lengths[:, None] - 1
        tokens = at(tokens, positions)

    for step in range(steps):
        embedded = model.embed(tokens, positions)
        hidden, reading = embedded.hidden, not cache
        for layer in range(model.shape.layers):
            attention = model.attention(layer, hidden, embedded.rotary[layer])
            new = torch.stack([attention.key, attention.value])
            if reading:
                cache.append(pad(new, (0, 0, 0, steps - 1)))
                outputs = attention.outputs()
            else:
                cache[layer][:, rows, :, positions] = new.permute(1, 3, 0, 2, 4)
                attention.key, attention.value = cache[layer][..., : filled + step, :]
                outputs = attention.outputs(positions)
            if layer in edited:
                outputs = replacement.apply(layer, outputs, masks[:, layer], positions)
            hidden = model.finish(layer, hidden, outputs)
        logits = model.logits((at(hidden, lengths[:, None] - 1) if reading else hidden)[:, 0])
        chosen = _sample(logits, temperature, generator)
        yield logits, chosen
        tokens, positions = chosen[:, None], lengths[:, None] + step


def _sample(logits: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1)
    gumbel = -torch.empty(logits.shape[-1], dtype=torch.float64).exponential_(generator=generator).log()
    return (logits + temperature * gumbel.float().to(logits.device)).argmax(-1)

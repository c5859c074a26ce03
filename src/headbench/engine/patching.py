"""Patches every head of a model in turn, all in one pass."""

import torch
from torch import Tensor

from headbench.engine.forward import at
from headbench.engine.model import Model, Prompts


def prompts_per_sweep(model: Model, lag: int) -> int:
    """How many prompts `patch_each_head` should be given at once."""
    return max(1, 3 * model.budget // (2 * model.shape.layers * model.shape.heads * (lag + 1)))


def patch_each_head(model: Model, prompts: Prompts, source: Tensor, targets: list[int], lag: int) -> Tensor:
    """How much patching each head raises the probability of each prompt's target, [prompt, layer, head].

    The head's output `lag` positions before the end becomes `source` [layer, prompt, head, width], and the
    target is read at the end. A patch changes nothing before its position or below its layer. So a variant
    is only the last `lag + 1` positions, it joins the batch at its own layer, and all variants attend to
    one copy of the earlier positions.
    """
    layers, heads = model.shape
    tokens, lengths = model.pad(prompts)
    tail = lengths[:, None] + torch.arange(-1 - lag, 0, device=model.device)  # [prompt, tail]
    embedded = model.embed(tokens)
    tail_rotary = model.embed(at(tokens, tail).view(1, -1), tail.view(1, -1)).rotary
    one_head = torch.eye(heads, dtype=torch.bool, device=model.device)[:, None, None, :, None]
    hidden = embedded.hidden
    variants = at(hidden, tail)[None][:0]  # [variant, prompt, tail, model]

    for layer in range(layers):
        last = layer == layers - 1
        attention = model.attention(layer, hidden, embedded.rotary[layer])
        outputs = attention.outputs()
        grown = []
        if len(variants):
            theirs = model.attention(layer, variants.flatten(1, 2), tail_rotary[layer])
            needed = slice(-1 if last else 0, None)
            their_outputs = theirs.outputs_after(attention, tail)
            grown.append(model.finish(layer, variants[:, :, needed], their_outputs[:, :, needed]))
        patched = torch.where(one_head, source[layer][:, None], at(outputs, tail[:, :1]))
        before = at(hidden, tail[:, :1])[None]
        if not last:
            hidden = model.finish(layer, hidden, outputs)
            untouched = at(hidden, tail[:, 1:]).expand(heads, -1, -1, -1)
            grown.append(torch.cat([model.finish(layer, before, patched), untouched], 2))
        else:
            if lag == 0:  # otherwise no later layer carries the patch to the end, and the rise is zero
                grown.append(model.finish(layer, before, patched))
            grown.append(model.finish(layer, at(hidden, tail[:, -1:]), at(outputs, tail[:, -1:]))[None])
        variants = torch.cat(grown)

    probabilities = model.log_probabilities(variants[:, :, 0], model.tensor(targets)).exp()
    rise = probabilities.new_zeros(layers * heads, len(prompts))
    rise[: len(variants) - 1] = probabilities[:-1] - probabilities[-1]
    return rise.T.reshape(-1, layers, heads)

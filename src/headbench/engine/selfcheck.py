"""Proves at load that the engine gives the stock model's answers, with and without an edit."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headbench.engine.ablation import ablate
from headbench.engine.blocks import output_projection
from headbench.engine.forward import layers
from headbench.engine.model import Model
from headbench.engine.replacement import Replacement
from headbench.engine.tokenizer import Tokenizer
from headbench.heads import Head

_EDIT = Head(0, 0)
_VALUE = 0.5


class Mismatch(Exception):
    """The engine does not compute what this architecture computes."""


@torch.inference_mode()
def checked_model(stock: Any, tokenizer: Tokenizer, reload: Callable[[], Any]) -> Model:
    """Build the engine's model from `stock`, or raise `Mismatch`."""
    tokens = torch.tensor([tokenizer.prompt("The cat sat. The cat")[:8]], device=stock.device)
    try:
        expected = _stock_logits(stock, tokens)
        model = Model(stock, tokenizer, reload)
        sets = [frozenset(), frozenset({_EDIT})]
        replacement = Replacement(model.tensor(_VALUE).expand(model.shape.layers, 1, 1, 1, 1))
        actual = torch.empty_like(expected)
        for indices, hidden in ablate(model, tokens, sets, replacement, model.tensor(range(tokens.shape[1]))):
            actual[indices] = model.logits(hidden)
        windows = [layer.attention.window for layer in layers(model, tokens[:, :1])]
    except (LookupError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise Mismatch(str(error).partition("\n")[0]) from error
    if not expected.isfinite().all():
        raise FloatingPointError
    tolerance = 1e-3 if model.dtype == torch.float32 else 5e-2
    if not (actual - expected).abs().max() <= tolerance * expected.abs().max():
        raise Mismatch("the engine's logits differ from the model's own")
    if windows != _windows(stock.config):  # a short prompt cannot show this
        raise Mismatch("it limits attention's reach in a way that the engine cannot see")
    return model


def _stock_logits(stock: Any, tokens: Tensor) -> Tensor:
    def edit(_: object, inputs: tuple[Tensor]) -> Tensor:
        heads = inputs[0].clone()
        heads.view(2, tokens.shape[1], stock.config.num_attention_heads, -1)[1, :, _EDIT.head] = _VALUE
        return heads

    with output_projection(stock, _EDIT.layer).register_forward_pre_hook(edit):
        logits: Tensor = stock(tokens.repeat(2, 1), use_cache=False).logits.float()
    return logits


def _windows(config: Any) -> list[object]:
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    return [{"full_attention": None, "sliding_attention": window}.get(kind, kind) for kind in kinds]

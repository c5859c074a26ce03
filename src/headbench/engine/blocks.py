"""Cuts a stock transformers model into pieces that can be run one at a time.

No model code is rewritten. A block is run up to its attention function to get queries, keys and values,
and run again with its attention module bypassed to finish the layer from given head outputs. Everything
travels in arguments and exceptions, so the model holds no hooks and no state between calls.
"""

from dataclasses import dataclass
from typing import Any, NoReturn

from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from headbench.engine.attention import Attention

# Where architectures keep their parts.
BLOCKS = ("layers", "h")
ATTENTION = ("self_attn", "attn", "attention")
OUTPUT_PROJECTION = ("o_proj", "c_proj", "dense", "out_proj")
FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "final_layernorm")

Rotary = tuple[Tensor, Tensor] | None  # cosines and sines, [batch, position, width]


@dataclass
class Embedded:
    """What a model hands to its blocks."""

    hidden: Tensor  # [batch, position, model]
    rotary: list[Rotary]  # one a layer


class _Reached(Exception):
    def __init__(self, attention: Attention) -> None:
        self.attention = attention


def _stop_at_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: object,
) -> NoReturn:
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    raise _Reached(Attention(query, key, value, scale, sliding_window, softcap))


AttentionInterface.register("headbench", _stop_at_attention)


def _until_attention(module: nn.Module, hidden: Tensor, **kwargs: object) -> Attention:
    try:
        module(hidden, **kwargs)
    except _Reached as reached:
        return reached.attention
    raise LookupError("its attention does not go through transformers' AttentionInterface")


class _Bypass(nn.Module):
    """An attention module that, given the heads' outputs, only projects them."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention
        self.projection = _name(attention, OUTPUT_PROJECTION)

    def forward(self, *args: Any, head_outputs: Tensor | None = None, **kwargs: Any) -> Any:
        if head_outputs is None:
            return self.attention(*args, **kwargs)
        return getattr(self.attention, self.projection)(head_outputs), None


class _StandIn(nn.Module):
    """Takes a block's place in the stock model, and notes what the block would have been given."""

    def forward(self, hidden: Tensor, *_: object, given: list[Any], **kwargs: Any) -> Tensor:
        given.append((hidden, kwargs.get("position_embeddings")))
        return hidden


def _name(module: nn.Module, candidates: tuple[str, ...]) -> str:
    for name in candidates:
        if isinstance(getattr(module, name, None), nn.Module):
            return name
    raise LookupError(f"{type(module).__name__} has none of {', '.join(candidates)}")


def output_projection(stock: PreTrainedModel, layer: int) -> nn.Module:
    """The layer's attention output projection, in a model that has not been taken apart."""
    part: Any = getattr(stock.base_model, _name(stock.base_model, BLOCKS))[layer]
    for candidates in (ATTENTION, OUTPUT_PROJECTION):
        part = getattr(part, _name(part, candidates))
    assert isinstance(part, nn.Module)
    return part


class Blocks:
    """The parts of a causal language model. It takes the stock model apart, which is of no use afterwards."""

    def __init__(self, stock: PreTrainedModel) -> None:
        projection = output_projection(stock, 0)
        path = next(name for name, module in stock.named_modules() if module is projection)
        self.projection_path = path.replace(".0.", ".{}.")
        """Where the stock model keeps a layer's output projection."""
        self._base = stock.base_model
        self.unembedding: Any = stock.get_output_embeddings()
        self._attentions: list[_Bypass] = []
        slots = getattr(self._base, _name(self._base, BLOCKS))
        self._blocks = list(slots)
        for layer, block in enumerate(self._blocks):
            name = _name(block, ATTENTION)
            self._attentions.append(_Bypass(getattr(block, name)))
            setattr(block, name, self._attentions[-1])
            slots[layer] = _StandIn()
        name = _name(self._base, FINAL_NORM)
        self.final_norm: nn.Module = getattr(self._base, name)
        setattr(self._base, name, nn.Identity())
        stock.config._attn_implementation = "headbench"

    def embed(self, tokens: Tensor, positions: Tensor) -> Embedded:
        given: list[tuple[Tensor, Rotary]] = []
        self._base(input_ids=tokens, position_ids=positions, use_cache=False, given=given)
        return Embedded(given[0][0], [rotary for _, rotary in given])

    def attention(self, layer: int, hidden: Tensor, rotary: Rotary) -> Attention:
        return _until_attention(self._blocks[layer], hidden, position_embeddings=rotary)

    def values(self, layer: int, hidden: Tensor, rotary: Rotary) -> Tensor:
        """The value projection alone, without the norm before it, [batch, group, position, width]."""
        return _until_attention(self._attentions[layer], hidden, position_embeddings=rotary, attention_mask=None).value

    def project(self, layer: int, head_outputs: Tensor) -> Tensor:
        """The output projection alone."""
        result: Tensor = self._attentions[layer](head_outputs=head_outputs)[0]
        return result

    def finish(self, layer: int, hidden: Tensor, head_outputs: Tensor) -> Tensor:
        result: Tensor = self._blocks[layer](hidden, position_embeddings=None, head_outputs=head_outputs)
        return result

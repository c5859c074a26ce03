"""Attention from a layer's queries, keys and values, as the model's own code computed them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


@dataclass
class Attention:
    """One layer's inputs to attention, after rotary embedding. Key number `s` is the key of position `s`."""

    query: Tensor  # [batch, head, query, width]
    key: Tensor  # [batch, group, key, width]; under grouped queries, several heads share a group
    value: Tensor  # [batch, group, key, width]
    scale: float
    window: int | None
    softcap: float | None

    def outputs(self, positions: Tensor | None = None) -> Tensor:
        """Each head's output, [batch, query, head, width].

        `positions` [batch, query] says where the queries stand, if not at 0, 1, 2, ...
        """
        if self.softcap:
            weights = self.pattern(positions).unflatten(1, (self.key.shape[1], -1)).to(self.value.dtype)
            return torch.matmul(weights, self.value[:, :, None]).flatten(1, 2).transpose(1, 2)
        causal = positions is None and (self.window is None or self.window >= self.key.shape[2])
        mask = None if causal else self._visible(positions)[:, None]
        key, value, shared = self.key, self.value, self.query.shape[1] // self.key.shape[1]
        if shared > 1 and not key.is_cpu:  # a GPU's fused float32 kernel takes no groups
            key, value = key.repeat_interleave(shared, 1), value.repeat_interleave(shared, 1)
        outputs = scaled_dot_product_attention(
            self.query, key, value, mask, is_causal=causal, scale=self.scale, enable_gqa=key.is_cpu
        )
        return outputs.transpose(1, 2)

    def pattern(self, positions: Tensor | None = None) -> Tensor:
        """The attention weights, [batch, head, query, key]."""
        grouped = self.query.unflatten(1, (self.key.shape[1], -1))
        products = (grouped @ self.key[:, :, None].mT).flatten(1, 2)
        return self._softmax(products, self._visible(positions)[:, None])

    def outputs_after(self, prefix: "Attention", positions: Tensor) -> Tensor:
        """Outputs for many variants of a few last positions, which all read one copy of the earlier ones.

        This attention's batch axis holds the variants, and its query axis the `positions` [prompt, tail]
        of every prompt in `prefix`. Returns [variant, prompt, tail, head, width].
        """
        groups, length = prefix.key.shape[1:3]
        query = self.query.unflatten(2, positions.shape).unflatten(1, (groups, -1))
        key, value = (own.unflatten(2, positions.shape) for own in (self.key, self.value))
        # v variant, g group, r head in its group, b prompt, t query, s key, d width
        shared = torch.einsum("vgrbtd,bgsd->bgrvts", query, prefix.key)
        own = torch.einsum("vgrbtd,vgbsd->bgrvts", query, key)
        before = torch.arange(length, device=positions.device) < positions[:, :1, None]
        among = self._reaches(positions[:, :, None] - positions[:, None])
        visible = torch.cat([prefix._visible(positions) & before, among], -1)
        weights = self._softmax(torch.cat([shared, own], -1), visible[:, None, None, None]).to(value.dtype)
        outputs = torch.einsum("bgrvts,bgsd->vbtgrd", weights[..., :length], prefix.value)
        outputs += torch.einsum("bgrvts,vgbsd->vbtgrd", weights[..., length:], value)
        return outputs.flatten(3, 4)

    def _visible(self, positions: Tensor | None) -> Tensor:  # [batch, query, key]
        keys = torch.arange(self.key.shape[2], device=self.key.device)
        return self._reaches((keys[None] if positions is None else positions)[..., None] - keys)

    def _reaches(self, distance: Tensor) -> Tensor:
        return (distance >= 0) & (distance < self.window) if self.window else distance >= 0

    def _softmax(self, products: Tensor, visible: Tensor) -> Tensor:
        logits = products.float().mul_(self.scale)
        if self.softcap:
            logits = logits.div_(self.softcap).tanh_().mul_(self.softcap)
        return logits.masked_fill_(~visible, -torch.inf).softmax(-1)

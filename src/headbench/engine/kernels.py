"""Faster forms of the stock linear layers and activations. Each computes the same function."""

import ctypes
import math
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUTanh, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from headbench.engine import split

LINEAR = (nn.Linear, Conv1D)

# oneDNN beats the default BLAS up to some hundreds of rows, and for any number where it can use AVX-512.
# The choice depends on shapes alone, never on timing, so that a rerun gives the same digits.
_ONEDNN_ROWS = {"AVX512": math.inf, "AVX2": 320}.get(torch.backends.cpu.get_cpu_capability(), 0)
_ONEDNN = torch.backends.mkldnn.is_available()
_FEW_ROWS = 32


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = x.shape[:-1].numel()
    if not (_ONEDNN and x.is_cpu and x.dtype == torch.float32 and rows < _ONEDNN_ROWS):
        return functional.linear(x, weight, bias)
    product: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise.default
    if rows > _FEW_ROWS:
        return product(x, weight, bias, "none", [], "")
    # oneDNN copies its second operand into blocks, so the few rows go there and the weights are only read.
    result = product(weight, x.reshape(-1, x.shape[-1]), None, "none", [], "").T
    return torch.add(result, 0 if bias is None else bias, out=x.new_empty(result.shape)).view(*x.shape[:-1], -1)


class Linear(nn.Module):
    """Its weights may be kept in fewer bits than it computes in, and on another device."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight.detach().contiguous()  # [out, in]
        self.bias = bias

    def forward(self, x: Tensor, part: slice | None = None) -> Tensor:
        """All the outputs, or a `part` of them."""
        weight, bias = self.weight, self.bias
        if part:
            weight, bias = weight[..., part, :], None if bias is None else bias[part]
        if weight.device == x.device:
            return self._product(x, weight, bias)
        at = x.device if weight.is_cpu else weight.device  # a GPU does the arithmetic either way
        return self._product(x.to(at), weight.to(at), None if bias is None else bias.to(at)).to(x.device)

    def rows(self, outputs: Tensor) -> Tensor:
        """The weights of some outputs, in float32."""
        return self.weight[outputs].float()

    def _product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return linear(x, weight.to(x.dtype), bias)


class SplitLinear(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        pieces, self._scale = split.cut(weight)
        super().__init__(pieces, bias)

    def rows(self, outputs: Tensor) -> Tensor:
        return self.weight[:, outputs].sum(0, dtype=torch.float32) * self._scale

    def _product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return split.linear(x, weight, self._scale, bias)


class _TanhGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype != torch.float32:
            return functional.gelu(x, approximate="tanh")
        # (1 + tanh u) / 2 = sigmoid 2u, and the CPU's sigmoid is far quicker than its tanh.
        scale = math.sqrt(8 / math.pi)
        return torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale).mul_(x).sigmoid_().mul_(x)


def accelerate(module: nn.Module, path: str, kind: type[Linear], home: Callable[[str], torch.device]) -> None:
    """Swap the faster forms in throughout `module`, each weight on the device that is its path's `home`."""
    for name, child in module.named_children():
        if type(child) in LINEAR:
            stock: Any = child
            weight = stock.weight.to(home(f"{path}.{name}"))
            setattr(module, name, kind(weight.T if isinstance(child, Conv1D) else weight, stock.bias))
        elif isinstance(child, NewGELUActivation | GELUTanh):
            setattr(module, name, _TanhGelu())
        else:
            accelerate(child, f"{path}.{name}", kind, home)


def keep_freed_memory() -> None:
    """Have glibc reuse the activations' memory. Handing it back after each layer costs a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)

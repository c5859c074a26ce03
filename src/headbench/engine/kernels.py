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

LINEAR = (nn.Linear, Conv1D)

# oneDNN beats the default BLAS for few rows, and for any number where it can use AVX-512.
# The choice depends on shapes alone, never on timing, so that a rerun gives the same digits.
_ONEDNN_ROWS = {"AVX512": math.inf, "AVX2": 256}.get(torch.backends.cpu.get_cpu_capability(), 0)
_ONEDNN = torch.backends.mkldnn.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if _ONEDNN and x.is_cpu and x.dtype == torch.float32 and x.numel() < _ONEDNN_ROWS * x.shape[-1]:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return result
    return functional.linear(x, weight, bias)


class _Linear(nn.Module):
    """Its weights may be kept in fewer bits than it computes in, and on another device."""

    def __init__(self, weight: Tensor, bias: Tensor | None, device: torch.device) -> None:
        super().__init__()
        self.weight = weight.detach().to(device).contiguous()  # [out, in]
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.device == x.device:
            return linear(x, self.weight.to(x.dtype), self.bias)
        at = x.device if self.weight.is_cpu else self.weight.device  # a GPU does the arithmetic either way
        bias = None if self.bias is None else self.bias.to(at)
        return linear(x.to(at), self.weight.to(at).to(x.dtype), bias).to(x.device)


class _TanhGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype != torch.float32:
            return functional.gelu(x, approximate="tanh")
        # (1 + tanh u) / 2 = sigmoid 2u, and the CPU's sigmoid is far quicker than its tanh.
        scale = math.sqrt(8 / math.pi)
        return torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale).mul_(x).sigmoid_().mul_(x)


def accelerate(module: nn.Module, path: str, home: Callable[[str], torch.device]) -> None:
    """Swap the faster forms in throughout `module`, each weight on the device that is its path's `home`."""
    for name, child in module.named_children():
        if type(child) in LINEAR:
            weight: Any = child.weight
            bias: Any = child.bias
            setattr(
                module,
                name,
                _Linear(weight.T if isinstance(child, Conv1D) else weight, bias, home(f"{path}.{name}")),
            )
        elif isinstance(child, NewGELUActivation | GELUTanh):
            setattr(module, name, _TanhGelu())
        else:
            accelerate(child, f"{path}.{name}", home)


def keep_freed_memory() -> None:
    """Have glibc reuse the activations' memory. Handing it back after each layer costs a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)

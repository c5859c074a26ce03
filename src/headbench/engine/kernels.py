"""Faster forms of the stock linear layers and activations. Each computes the same function."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUTanh, NewGELUActivation
from transformers.pytorch_utils import Conv1D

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
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight.detach().contiguous()  # [out, in]
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _TanhGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype != torch.float32:
            return functional.gelu(x, approximate="tanh")
        # (1 + tanh u) / 2 = sigmoid 2u, and the CPU's sigmoid is far quicker than its tanh.
        scale = math.sqrt(8 / math.pi)
        return torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale).mul_(x).sigmoid_().mul_(x)


def accelerate(module: nn.Module) -> None:
    """Swap the faster forms in, throughout `module`."""
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, _Linear(child.weight, child.bias))
        elif isinstance(child, Conv1D):
            setattr(module, name, _Linear(child.weight.T, child.bias))
        elif isinstance(child, NewGELUActivation | GELUTanh):
            setattr(module, name, _TanhGelu())
        else:
            accelerate(child)

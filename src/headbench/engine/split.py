"""Float32 matrix products on a GPU's 16-bit matrix units, which are many times as fast as its float32 ones.

A number is the sum of two float16 pieces, to 22 of float32's 24 bits. The product of two pieces is exact,
and the products are added up in float32. Weights from a 16-bit checkpoint need only one piece.
"""

import math

import torch
from torch import Tensor

_LARGEST = 2.0**15  # what is cut is first scaled to just under this, clear of both ends of float16's range
_FEW_ROWS = 256  # below this, reading the weights takes longer than multiplying by them


def cut(weight: Tensor) -> tuple[Tensor, float]:
    """The pieces of a matrix, [piece, out, in], and the power of two by which their sum is too small."""
    _, exponent = math.frexp(weight.abs().max().item() / _LARGEST)
    scaled = weight.float() / 2.0**exponent
    high = scaled.half()
    pieces = [high] if weight.dtype.itemsize == 2 else [high, (scaled - high).half()]
    return torch.stack(pieces), 2.0**exponent


def linear(x: Tensor, pieces: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    size = torch.linalg.vector_norm(rows, math.inf, 1, keepdim=True).clamp_(min=1e-20).div_(_LARGEST)
    both = rows.new_empty(2, *rows.shape, dtype=torch.float16)
    high = torch.div(rows, size, out=both[0])
    excess = torch.addcdiv(high, rows, size, value=-1, out=both[1])  # what rounding added to `high`
    if len(rows) < _FEW_ROWS:
        total = torch.sub(*product(both.flatten(0, 1), pieces[0]).chunk(2))
    else:
        total = product(excess, pieces[0], product(high, pieces[0]), -1)
    if len(pieces) > 1:
        total = product(high, pieces[1], total)
    total = total.mul_(size.mul_(scale)) if bias is None else torch.addcmul(bias, total, size, value=scale, out=total)
    return total.view(*x.shape[:-1], -1)


def product(x: Tensor, weight: Tensor, total: Tensor | None = None, sign: int = 1) -> Tensor:
    """The float32 product of two float16 matrices, by itself or added into `total`."""
    if not x.is_cuda:  # the same numbers, only slowly
        wide = x.float() @ weight.float().T
        return wide if total is None else total.add_(wide, alpha=sign)
    if total is None:
        return torch.mm(x, weight.T, torch.float32)
    return torch.addmm(total, x, weight.T, torch.float32, alpha=sign, out=total)

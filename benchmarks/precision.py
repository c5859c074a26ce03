"""How far the faster arithmetics move the copying scores of real models, as a share of their standard errors.

Without a GPU, the linear layers round their operands as a GPU would, but add up in the CPU's float32.
"""

import argparse
from contextlib import nullcontext
from unittest import mock

import numpy as np
import torch

from headbench import Bench
from headbench.catalogue import FULL_SAMPLE
from headbench.engine import kernels

LIMIT = 0.25


def errors(score, exact):
    """Each head's, against its own standard error."""
    moved = exact.stderr > 0  # no patch in the last layer reaches a later position
    return np.abs(score.mean - exact.mean)[moved] / exact.stderr[moved]


def _in_tf32(x, weight, bias, linear=kernels.linear):
    x, weight = (((t.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for t in (x, weight))
    return linear(x, weight, bias)


def scores(model, dtype, n):
    imitated = dtype == "tf32" and not torch.cuda.is_available()
    bench = Bench(model, dtype="float32" if imitated else dtype, cache=False)
    with mock.patch.object(kernels, "linear", _in_tf32) if imitated else nullcontext():
        return [bench.score(name, n=n) for name in ("token", "concept")]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    parser.add_argument("--models", nargs="+", default=["gpt2"])
    parser.add_argument("--n", type=int, default=FULL_SAMPLE)
    options = parser.parse_args()
    print("| Model | Arithmetic | Score | Median head | Worst head | Heads over ¼ |\n" + "|---" * 6 + "|")
    for model in options.models:
        exact = scores(model, "float32", options.n)
        for dtype in ("split", "tf32"):
            for score, wanted in zip(scores(model, dtype, options.n), exact, strict=True):
                each = errors(score, wanted)
                over = f"{(each > LIMIT).sum()} of {len(each)}"
                cells = [model, dtype, score.name, f"{np.median(each):.1g}", f"{each.max():.2g}", over]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""The GPU benchmark. It needs no network: its models have random weights, in the shapes of real ones."""

import argparse
import gc
import sys
import tempfile
import warnings

import numpy as np
import torch
import transformers as tf

from benchmarks import engine
from headbench import Bench
from headbench.catalogue import FULL_SAMPLE
from tests.tiny import tokenizer

SHAPES = {
    "tiny": tf.LlamaConfig(
        vocab_size=1536,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
    ),
    "gpt2": tf.GPT2Config(),
    "llama-3-8b": tf.LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8),
}


def build(shape, folder):
    config = SHAPES[shape]
    config.bos_token_id, config.eos_token_id = 0, 1
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        tf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer("bytes").save_pretrained(folder)


def release():
    gc.collect()
    torch.cuda.empty_cache()


def full_sample(folder, n):
    """Both copying scores in each arithmetic, the error of the faster ones, and a toggle's first token."""
    exact = {}
    for dtype in ["float32", *["tf32"] * torch.cuda.is_available(), "bfloat16"]:
        bench = Bench(folder, dtype=dtype, cache=False)
        bench.generate(heads="1.0", max_tokens=2)
        with engine.timed() as first:
            next(bench.generate.stream(heads="1.0,2.1"))
        with engine.timed() as clock:
            scores = {name: bench.score(name, n=n) for name in ("token", "concept")}
        exact = exact or scores
        errors = [np.abs(s.mean - exact[s.name].mean).max() / exact[s.name].stderr.max() for s in scores.values()]
        print(
            f"{dtype}: both copying scores on {n} prompts in {clock.seconds:.1f} s "
            f"({clock.seconds * FULL_SAMPLE / n:.0f} s scaled to {FULL_SAMPLE}); error {max(errors):.2f} of the "
            f"largest standard error; first token in {first.seconds * 1e3:.0f} ms",
            flush=True,
        )
        del bench
        release()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["gpt2", "llama-3-8b"], choices=SHAPES)
    parser.add_argument("--n", type=int, default=64, help="prompts for the copying scores")
    parser.add_argument("--size", default="large", choices=engine.SIZES)
    options, agreed = parser.parse_args(), True
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    tf.utils.logging.disable_progress_bar()
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            build(shape, folder)
            release()
            print(f"\nThe shape of {shape}")
            full_sample(folder, options.n)
            # Three float32 copies of the 8B model do not fit on one card, so nnsight sits that one out.
            rows = engine.compare(folder, [options.size], nnsight=shape != "llama-3-8b")
            for index, row in enumerate(rows):
                print(f"{engine.HEADER}\n" * (not index) + engine.line(row), flush=True)
                agreed &= row["agrees"]
        release()
    return 0 if agreed else "Some answers differ from the peers'."


if __name__ == "__main__":
    sys.exit(main())

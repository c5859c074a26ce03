"""The GPU benchmark. It needs no network: its models have random weights, in the shapes of real ones."""

import argparse
import gc
import sys
import tempfile
import warnings
from itertools import islice

import torch
import transformers as tf

from benchmarks import api, latency, precision
from benchmarks.timing import timed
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


def arithmetics(folder, n):
    """Prints each one's speed and error, and returns whether `split` agrees with float32."""
    print(f"\n| Arithmetic | Both copying scores, n = {n} | Scaled to {FULL_SAMPLE} | Error | First token | A token |")
    print("|---" * 6 + "|")
    exact, worst = None, {}
    for dtype in ("float32", "split", *["tf32"] * torch.cuda.is_available()):
        bench = Bench(folder, dtype=dtype, cache=False)
        bench.score("concept", n=1, seed=1)
        bench.generate(heads="1.0", max_tokens=2)
        stream = bench.generate.stream(heads="1.0,2.1", max_tokens=33, temperature=1)
        with timed() as first:
            next(stream)
        with timed() as rest:
            steps = len(list(stream))
        with timed() as clock:
            scores = [bench.score(name, n=n) for name in ("token", "concept")]
        exact = exact or scores
        worst[dtype] = max(precision.errors(*pair).max() for pair in zip(scores, exact, strict=True))
        print(
            f"| {dtype} | {clock.seconds:.1f} s | {clock.seconds * FULL_SAMPLE / n:.0f} s | {worst[dtype]:.2g} "
            f"| {first.seconds * 1e3:.0f} ms | {rest.seconds / steps * 1e3:.1f} ms |",
            flush=True,
        )
        del bench, stream
        release()
    return worst["split"] < precision.LIMIT


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["gpt2", "llama-3-8b"], choices=SHAPES)
    parser.add_argument("--n", type=int, default=64, help="prompts for the copying scores")
    parser.add_argument("--sizes", nargs="+", default=["large"], choices=api.SIZES)
    parser.add_argument("--no-screen", action="store_true")
    options, agreed = parser.parse_args(), True
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    tf.utils.logging.disable_progress_bar()
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            build(shape, folder)
            release()
            print(f"\nThe shape of {shape}")
            if not options.no_screen:
                latency.table("The screen", islice(latency.screen(folder), 5))
            agreed &= arithmetics(folder, options.n)
            # Three float32 copies of the 8B model fit only on the largest cards.
            room = shape != "llama-3-8b" or torch.cuda.mem_get_info()[0] > 120e9
            agreed &= api.compare(Bench(folder, cache=False), options.sizes, nnsight=room)
        release()
    return 0 if agreed else "Some answers differ from float32's or the peers'."


if __name__ == "__main__":
    sys.exit(main())

"""Times headbench through the API, the screen and the command line, and its peers on the same prompts."""

import argparse
import sys
import warnings

MODELS = ["gpt2", "EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-360M"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--models", nargs="+", default=MODELS)
parser.add_argument("--sizes", nargs="+", default=["small", "large"], choices=["small", "large"])
parser.add_argument("--parts", nargs="+", default=["screen", "commands", "api"], choices=["screen", "commands", "api"])
parser.add_argument("--jobs", nargs="+", help="only these rows of the API's table; the lesion curve needs token too")
options = parser.parse_args()
warnings.simplefilter("ignore")


def table(title, rows):
    print(f"\n{title}\n| What | Time |\n|---|---|")
    for what, figure in rows:
        print(f"| {what} | {figure} |", flush=True)


# The screen and the commands go first, while this process holds no model.
from benchmarks import latency  # noqa: E402

for model in options.models:
    if "screen" in options.parts:
        table(f"{model}: the screen", latency.screen(model))
    for size in options.sizes * ("commands" in options.parts):
        table(f"{model}: commands, {size}", latency.commands(model, {"small": 2, "large": 16}[size]))
if "screen" in options.parts:
    table("A large grid", latency.large_grid())

agreed = True
if "api" in options.parts:
    import torch

    from benchmarks import engine

    torch.set_grad_enabled(False)
    for model in options.models:
        for index, row in enumerate(engine.compare(model, options.sizes, only=options.jobs)):
            print(f"{engine.HEADER}\n" * (not index) + engine.line(row), flush=True)
            agreed &= row["agrees"]
sys.exit(0 if agreed else "Some answers differ from the peers'.")

"""A knockout as a short script for TransformerLens or nnsight, which needs nothing of headbench."""

from collections.abc import Sequence
from pprint import pformat

from headbench.heads import Head
from headbench.knockouts.evaluator import Evaluator
from headbench.results import ModelInfo

_LIBRARIES = {
    "transformerlens": """\
from transformer_lens.model_bridge import TransformerBridge

model = TransformerBridge.boot_transformers(MODEL, revision=REVISION, dtype=DTYPE)
names = {layer: f"blocks.{layer}.attn.hook_z" for layer in LAYERS}


def outputs(tokens):  # for each layer, [position, head, width]
    _, cache = model.run_with_cache(torch.tensor([tokens]), names_filter=list(names.values()))
    return {layer: cache[name][0] for layer, name in names.items()}


def logits(tokens, edit):
    hooks = [(name, lambda z, hook, layer=layer: edit(layer, z[0].clone())[None]) for layer, name in names.items()]
    return model.run_with_hooks(torch.tensor([tokens]), fwd_hooks=hooks)[0]
""",
    "nnsight": """\
from operator import attrgetter

from nnsight import NNsight
from transformers import AutoModelForCausalLM

stock = AutoModelForCausalLM.from_pretrained(MODEL, revision=REVISION, dtype=DTYPE, attn_implementation="eager")
model, width = NNsight(stock), (stock.config.num_attention_heads, -1)
projections = {layer: attrgetter(PROJECTION.format(layer))(model) for layer in LAYERS}


def outputs(tokens):  # for each layer, [position, head, width]
    found = {}
    with model.trace(torch.tensor([tokens])):
        for layer, projection in projections.items():
            found[layer] = projection.input[0].unflatten(-1, width).save()
    return found


def logits(tokens, edit):
    with model.trace(torch.tensor([tokens])):
        for layer, projection in projections.items():
            projection.input = edit(layer, projection.input[0].unflatten(-1, width).clone()).flatten(1)[None]
        result = model.output.logits[0].save()
    return result
""",
}

_POOLED = """\
seen = [outputs(tokens) for tokens in REFERENCES]
means = {layer: torch.cat([one[layer] for one in seen]).mean(0) for layer in LAYERS}


def replacement(row, layer, position):
    return means[layer]
"""
_METHODS = {
    "mean": _POOLED,
    "task-mean": _POOLED,
    "position-mean": """\
seen = [outputs(tokens) for tokens in REFERENCES]


def replacement(row, layer, position):
    position = min(position, max(map(len, REFERENCES)) - 1)
    return torch.stack([one[layer][position] for one in seen if position < len(one[layer])]).mean(0)
""",
    "resample": """\
seen = [outputs(tokens) for tokens in REFERENCES]


def replacement(row, layer, position):
    return seen[row][layer][min(position, len(REFERENCES[row]) - 1)]
""",
    "zero": """\
def replacement(row, layer, position):
    return torch.zeros(max(head for _, head in HEADS) + 1, 1)
""",
}
# In terms of `logs`, the log probabilities at the places that are read, and `answer`.
_METRICS = {
    "loss": "-logs[range(len(answer)), answer].mean()",
    "probability": "logs[range(len(answer)), answer].exp().{over}()",
    "accuracy": "(logs.argmax(-1).cpu() == torch.tensor(answer)).float().{over}()",
    "logit-diff": "logs[wrong[0] - start, tokens[wrong[0]]] - logs[wrong[0] - start, wrong[1]]",
    "kl": "(intact.exp() * (intact - logs)).sum(-1).mean()",
}
_LOOP = """\
effects = []
for row, (tokens, start, wrong) in enumerate(ROWS):

    def knock_out(layer, z):
        for position in range({first}, len(z)):
            new = replacement(row, layer, position)
            for head in [head for its_layer, head in HEADS if its_layer == layer]:
                z[position, head] = new[head].to(z.device)
        return z

    answer = tokens[start:]
    intact, ablated = (
        logits(tokens[:-1], edit)[start - 1 :].float().log_softmax(-1) for edit in (lambda layer, z: z, knock_out)
    )
    before, after = (float({metric}) for logs in (intact, ablated))
    effects.append({damage})

print(f"joint effect {{sum(effects) / len(effects):.6f}}; headbench measured {{MEASURED:.6f}}")
"""


def snippet(library: str, evaluator: Evaluator, heads: Sequence[Head], info: ModelInfo, settings: object) -> str:
    """Anything that a user could have typed enters the code through `repr`, and so stays text."""
    constants = {
        "SETTINGS": pformat(settings, sort_dicts=False),
        "MODEL, REVISION": f"{info.name!r}, {info.revision!r}",
        "DTYPE": str(evaluator.model.dtype),
        "HEADS": repr([tuple(head) for head in heads]),
        "LAYERS": repr(sorted({head.layer for head in heads})),
        **({"PROJECTION": repr(evaluator.model.projection_path)} if library == "nnsight" else {}),
        "MEASURED": repr(evaluator.estimate(heads).value),
        "ROWS": repr([(list(row.tokens), row.start, row.wrong) for row in evaluator.task.rows]),
        "REFERENCES": repr([list(prompt) for prompt in evaluator.method.prompts]),
    }
    loop = _LOOP.format(
        first="start - 1" if evaluator.positions == "last" else "0",
        metric=_METRICS[evaluator.metric].format(over="prod" if evaluator.task.answers else "mean"),
        damage="before - after" if evaluator.higher_is_better else "after - before",
    )
    opening = (
        '"""Knocks out a set of heads, and prints the damage. A row is (tokens, answer index, wrong)."""\n\n'
        "import torch\n\ntorch.set_grad_enabled(False)\n\n"
    )
    assignments = "".join(f"{name} = {value}\n" for name, value in constants.items())
    return f"{opening}{assignments}\n" + "\n\n".join([_LIBRARIES[library], _METHODS[evaluator.method.name], loop])

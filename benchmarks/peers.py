"""What a researcher would write without headbench: a TransformerLens loop, an nnsight loop, and an expert's."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import torch


@dataclass
class Sweep:
    """Variants of one batch, each with some heads' outputs replaced. The answer is a number for each variant."""

    tokens: torch.Tensor  # [prompt, position], padded at the end
    read: torch.Tensor  # [prompt, place]
    targets: torch.Tensor  # [prompt, place]
    where: torch.Tensor  # [prompt, position], true where heads are replaced
    values: torch.Tensor | None  # [layer, prompt, head, width], or zero
    as_probability: bool

    def edit(self, layer, sets, z):
        """`z` is [variant × prompt, position, head, width]."""
        z = z.clone()
        for variant, heads in zip(z.chunk(len(sets)), sets, strict=True):
            for head in (head for its_layer, head in heads if its_layer == layer):
                new = 0 if self.values is None else self.values[layer, :, head, None].to(z.dtype)
                variant[:, :, head] = torch.where(self.where[..., None], new, variant[:, :, head])
        return z

    def pick(self, values):
        return values[torch.arange(len(self.tokens))[:, None], self.read]

    def answer(self, logits):
        logs = logits.float().log_softmax(-1).gather(-1, self.targets[..., None])
        return float(logs.exp().mean() if self.as_probability else -logs.mean())


class Lens:
    """One `run_with_hooks` for each variant, with the prompts in a batch."""

    group = 1

    def __init__(self, model):
        self.model = model
        self.layers = range(model.cfg.n_layers)

    @classmethod
    def load(cls, name, device):
        from transformer_lens.model_bridge import TransformerBridge

        return cls(TransformerBridge.boot_transformers(name, device=device, dtype=torch.float32))

    def outputs(self, tokens):
        """Logits, and every head's output [layer, prompt, position, head, width]."""
        logits, cache = self.model.run_with_cache(tokens, names_filter=lambda name: name.endswith("attn.hook_z"))
        return logits, torch.stack([cache[f"blocks.{layer}.attn.hook_z"] for layer in self.layers])

    def hooks(self, sweep, sets):
        edit = lambda z, hook, layer: sweep.edit(layer, sets, z)  # noqa: E731
        layers = sorted({layer for heads in sets for layer, _ in heads})
        return [(f"blocks.{layer}.attn.hook_z", partial(edit, layer=layer)) for layer in layers]

    def prepare(self, sweep):
        pass

    def run(self, sweep, sets):
        return [sweep.answer(sweep.pick(self.model.run_with_hooks(sweep.tokens, fwd_hooks=self.hooks(sweep, sets))))]

    def generate(self, prompt, edits, steps):
        """The intact continuation and then the edited one, each with the key-value cache."""
        options = {"max_new_tokens": steps, "do_sample": False, "stop_at_eos": False, "verbose": False}
        both = []
        for hooks in ([], edits):
            with self.model.hooks(fwd_hooks=hooks):
                both.append(self.model.generate(prompt, **options)[0, prompt.shape[1] :].tolist())
        return both

    def patterns(self, tokens):
        _, cache = self.model.run_with_cache(tokens, names_filter=lambda name: name.endswith("hook_pattern"))
        return torch.stack([cache[f"blocks.{layer}.attn.hook_pattern"] for layer in self.layers])

    def through(self, tokens, heads):
        """What a lens of `heads` reads from the last token at each layer."""
        names = [*(f"blocks.{layer}.hook_in" for layer in self.layers), f"blocks.{self.layers[-1]}.hook_out"]
        _, cache = self.model.run_with_cache(tokens, names_filter=names)
        streams, total = torch.stack([cache[name][:, -1] for name in names], 1), 0
        for layer, head in heads:
            values, outputs = self.model.blocks[layer].attn.W_V, self.model.blocks[layer].attn.W_O
            total = total + streams @ values[head * len(values) // len(outputs)] @ outputs[head]
        return self.model.unembed(self.model.ln_final(total))[0].softmax(-1)

    def weighted_attention(self, tokens, queries, keys):
        _, cache = self.model.run_with_cache(tokens, names_filter=lambda n: n.endswith(("hook_pattern", "hook_v")))
        rows, found = torch.arange(len(tokens)), []
        for layer in self.layers:
            pattern, norms = (
                cache[f"blocks.{layer}.attn.hook_pattern"],
                cache[f"blocks.{layer}.attn.hook_v"].norm(dim=-1).mT,
            )
            weights = pattern[rows, :, queries] * norms.repeat_interleave(pattern.shape[1] // norms.shape[1], 1)
            found.append((weights[rows, :, keys] / weights.sum(-1)).mean(0))
        return torch.stack(found)


class Expert(Lens):
    """Resumes with `start_at_layer`, batches variants, and unembeds only the places that are read."""

    group = 2

    def prepare(self, sweep):
        names = [f"blocks.{layer}.hook_in" for layer in self.layers]
        _, cache = self.model.run_with_cache(sweep.tokens, names_filter=names, stop_at_layer=len(names))
        self.streams = [cache[name] for name in names]

    def run(self, sweep, sets):
        first = min((layer for heads in sets for layer, _ in heads), default=len(self.layers) - 1)
        start = self.streams[first].repeat(len(sets), 1, 1)
        options = {"start_at_layer": first, "stop_at_layer": len(self.layers), "fwd_hooks": self.hooks(sweep, sets)}
        streams = self.model.run_with_hooks(start, **options).chunk(len(sets))
        return [sweep.answer(self.model.unembed(self.model.ln_final(sweep.pick(stream)))) for stream in streams]


class Nnsight:
    """One trace for each variant, as the paper's own code has it."""

    group = 1

    def __init__(self, name, device, projection_path):
        from nnsight import NNsight
        from transformers import AutoModelForCausalLM

        stock = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
        self.model, self.width = NNsight(stock), (stock.config.num_attention_heads, -1)
        layers = range(stock.config.num_hidden_layers)
        self.projections = [attrgetter(projection_path.format(layer))(self.model) for layer in layers]

    def outputs(self, tokens):
        found = []
        with self.model.trace(tokens):
            for projection in self.projections:
                found.append(projection.input.unflatten(-1, self.width).save())
            logits = self.model.output.logits.save()
        return logits, torch.stack(found)

    def prepare(self, sweep):
        pass

    def run(self, sweep, sets):
        with self.model.trace(sweep.tokens):
            for layer in sorted({layer for layer, _ in sets[0]}):
                projection = self.projections[layer]
                projection.input = sweep.edit(layer, sets, projection.input.unflatten(-1, self.width)).flatten(2)
            logits = self.model.output.logits.save()
        return [sweep.answer(sweep.pick(logits))]

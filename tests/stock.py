"""The plain reference on PyTorch's own hooks and a stock transformers model, for any family."""

from contextlib import ExitStack
from functools import partial

import torch
from transformers import AutoModelForCausalLM, DynamicCache

from headbench.verification.reference import Inside, Reference


class Stock(Reference):
    def __init__(self, folder):
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        base = self.model.requires_grad_(False).base_model
        self.kind, self.heads = self.model.config.model_type, self.model.config.num_attention_heads
        self.blocks = base.h if self.kind == "gpt2" else base.layers
        self.layers = range(len(self.blocks))
        names = {"gpt2": ("attn", "c_proj", "ln_f"), "gpt_neox": ("attention", "dense", "final_layer_norm")}
        attention, output, norm = names.get(self.kind, ("self_attn", "o_proj", "norm"))
        self.attentions = [getattr(block, attention) for block in self.blocks]
        self.outputs = [getattr(module, output) for module in self.attentions]
        self.norm = getattr(base, norm)

    def _run(self, tokens, hooks, **options):
        with ExitStack() as stack:
            for module, hook in hooks:
                stack.enter_context(module.register_forward_pre_hook(hook))
            return self.model(torch.tensor([tokens]), **options)

    def logits(self, tokens, edit=None):
        def hook(layer, _, inputs):
            z = inputs[0].clone()
            edit(layer, z[0].view(len(tokens), self.heads, -1))
            return z

        hooks = [(module, partial(hook, layer)) for layer, module in enumerate(self.outputs) if edit]
        return self._run(tokens, hooks, use_cache=False).logits[0]

    def inside(self, tokens):
        outputs, streams, cache = [], [], DynamicCache()
        hooks = [
            (module, lambda _, x: outputs.append(x[0][0].unflatten(-1, (self.heads, -1)))) for module in self.outputs
        ]
        hooks += [(module, lambda _, x: streams.append(x[0][0])) for module in (*self.blocks, self.norm)]
        result = self._run(tokens, hooks, output_attentions=True, past_key_values=cache)
        values = torch.stack([layer.values[0].transpose(0, 1) for layer in cache.layers])
        return Inside(torch.stack(outputs), torch.cat(result.attentions), values, torch.stack(streams))

    def ov(self, head):
        attention, output = self.attentions[head.layer], self.outputs[head.layer].weight
        output = (output if self.kind == "gpt2" else output.T).chunk(self.heads)[head.head]  # [width, model]
        width = len(output)
        if self.kind == "gpt2":
            value = attention.c_attn.weight.T.chunk(3)[2]
        elif self.kind == "gpt_neox":
            value = attention.query_key_value.weight.view(self.heads, 3, width, -1)[:, 2].flatten(0, 1)
        elif self.kind == "phi3":
            value = attention.qkv_proj.weight[-self.model.config.num_key_value_heads * width :]
        else:
            value = attention.v_proj.weight
        groups = value.split(width)
        return groups[head.head * len(groups) // self.heads].T @ output

    def unembed(self, streams):
        logits = self.model.get_output_embeddings()(self.norm(streams))
        cap = getattr(self.model.config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits

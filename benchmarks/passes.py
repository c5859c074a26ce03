"""Features that need only ordinary passes, so that TransformerLens can run the whole of each.

Each returns headbench's job, and a function that repeats it from its result and gives the largest difference.
"""

import numpy as np
import torch

from benchmarks.peers import Sweep
from benchmarks.sweeps import padded, some_heads
from headbench.corpora import Corpus

_BATCH = 8


def _in_batches(bench, score, each):
    records, total = list(bench.prompts()), 0
    for start in range(0, len(records), _BATCH):
        batch = records[start : start + _BATCH]
        total += each(batch, *padded([record["tokens"] for record in batch], bench.info.device)) * len(batch)
    return np.abs(total.cpu().numpy() / len(records) - score.mean).max()


def _prose(words, seed):
    return " ".join(" ".join(Corpus("builtin").passages[seed % 100 :]).split()[:words])


def _tokens(bench, tokens):
    return padded([tokens], bench.info.device)[0]


def _wrong(ours, theirs):
    return sum(a != b for pair in zip(ours, theirs, strict=True) for a, b in zip(*pair, strict=False))


def induction(bench, lens, n, seed):
    def each(_, tokens, __):
        return lens.patterns(tokens).diagonal(-49, -2, -1)[..., -50:].mean((1, 3))

    return lambda: bench.score("induction", n=n, seed=seed), lambda score: _in_batches(bench, score, each)


def matching(bench, lens, n, seed):
    def each(batch, tokens, last):
        return lens.weighted_attention(tokens, last, [record["attended"] for record in batch])

    return lambda: bench.score("last-token", n=n, seed=seed), lambda score: _in_batches(bench, score, each)


def attention(bench, lens, n, seed):
    text = _prose(n, seed)

    def theirs(result):
        weights = lens.patterns(_tokens(bench, result.tokens))[:, 0, :, -1:]
        return np.abs(weights.cpu().numpy() - result.weights).max()

    return lambda: bench.attention(text), theirs


def through_heads(bench, lens, n, seed):
    text, heads = _prose(n, seed), some_heads(bench, bench.info.shape.share(0.08), seed)

    def theirs(result):
        best = lens.through(_tokens(bench, result.tokens), heads).max(-1).values.cpu().numpy()
        return np.abs(best - [words[0].probability for words in result.readings[0].layers]).max()

    return lambda: bench.lens(text, heads), theirs


def generation(bench, lens, n, seed):
    text, heads = _prose(8, seed), some_heads(bench, 2, seed)

    def theirs(result):
        both, prompt = (result.intact.tokens, result.ablated.tokens), _tokens(bench, result.prompt_tokens)
        zero = Sweep(prompt, None, None, torch.ones(1, 1, dtype=torch.bool, device=prompt.device), None, False)
        return _wrong(both, lens.generate(prompt, lens.hooks(zero, [heads]), max(map(len, both))))

    return lambda: bench.generate(text, heads, method="zero", max_tokens=n), theirs


def patching(bench, lens, n, seed):
    text, source, heads = _prose(8, seed + 10), _prose(8, seed + 20), some_heads(bench, 10, seed)

    def theirs(result):
        both, prompt = (result.intact.tokens, result.patched.tokens), _tokens(bench, result.prompt_tokens)
        values = lens.outputs(_tokens(bench, result.source_tokens))[1][:, 0, -1]

        def patch(z, hook, head):  # with the key-value cache, the last position is each new token in turn
            z[:, -1, head.head] = values[head]

        hooks = [(f"blocks.{h.layer}.attn.hook_z", lambda z, hook, h=h: patch(z, hook, h)) for h in heads]
        return _wrong(both, lens.generate(prompt, hooks, max(map(len, both))))

    return lambda: bench.patch(text, source=source, heads=heads, max_tokens=n), theirs

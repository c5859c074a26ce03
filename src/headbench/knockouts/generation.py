"""The intact model and the ablated one, continuing a prompt side by side."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from headbench.engine.ablation import Replacement
from headbench.engine.decoding import decode
from headbench.engine.tokenizer import Tokenizer
from headbench.heads import Head
from headbench.knockouts.evaluator import finite
from headbench.knockouts.lab import Lab
from headbench.knockouts.methods import refuse_free_prompt
from headbench.progress import Progress
from headbench.results import Candidate, Continuation, Generation
from headbench.settings import Sampling, Settings
from headbench.tasks.task import prompt_tokens

CANDIDATES = 5


def generate(lab: Lab, heads: Sequence[Head], settings: Settings, sampling: Sampling) -> Iterator[Generation]:
    """Both continuations after each new token. Each ends at its end-of-text token or at the context's end."""
    model, tokenizer = lab.model, lab.model.tokenizer
    source = lab.source(settings.data)
    prompt = prompt_tokens(source, settings.prompt)
    described = {"method": settings.method, "data": source.corpus.source}
    values = torch.empty(0)
    if heads:
        refuse_free_prompt(settings.method)
        task = settings.task if settings.method == "task-mean" else "prompt"
        evaluator = lab.evaluator(settings.model_copy(update={"task": task}))
        values = evaluator.method.values([], 1)
        if settings.method == "task-mean":
            described |= {key: evaluator.settings[key] for key in ("task", "n")} | {
                "task_seed": settings.seed
            }
    else:
        lab.used["prompt"] = lambda: [{"task": "prompt", "tokens": prompt}]

    sets = [[], heads] if heads else [[]]
    steps = min(sampling.max_tokens, model.context - len(prompt) + 1)
    stream = decode(
        model, [prompt] * len(sets), sets, Replacement(values), steps, sampling.temperature, sampling.seed
    )
    new: list[list[int]] = [[] for _ in sets]
    candidates: list[Candidate] = []
    for step, (logits, chosen) in enumerate(stream, 1):
        finite(logits.sum(-1).cpu().numpy())
        candidates = candidates or _candidates(tokenizer, logits.softmax(-1))
        for tokens, token in zip(new, chosen.tolist(), strict=True):
            if not tokenizer.ends.intersection(tokens[-1:]):
                tokens.append(token)
        finished = step == steps or all(tokens[-1] in tokenizer.ends for tokens in new)
        both = [Continuation(tokenizer.decode(tokens, finished=finished), list(tokens)) for tokens in new]
        difference = next((i for i, (a, b) in enumerate(zip(new[0], new[-1], strict=False)) if a != b), None)
        lab.on_progress(Progress("generating", step, steps))
        yield Generation(
            heads=[str(head) for head in heads],
            prompt_tokens=prompt,
            intact=both[0],
            ablated=both[-1],
            first_difference=difference,
            shared_text=tokenizer.decode(new[0][:difference], finished=False),
            next_token=candidates,
            settings={"prompt": settings.prompt, **described, **sampling.model_dump()},
        )
        if finished:
            return


def _candidates(tokenizer: Tokenizer, probabilities: Tensor) -> list[Candidate]:
    """The likeliest tokens of both models, by whichever gives them more."""
    likeliest = probabilities.topk(CANDIDATES).indices.unique()
    rows = zip(likeliest.tolist(), probabilities[:, likeliest].T.tolist(), strict=True)
    ordered = sorted(rows, key=lambda row: -max(row[1]))
    return [Candidate(token, tokenizer.label(token), p[0], p[-1]) for token, p in ordered]

"""§4.2: with token heads out, does the model say the same thing in other words?"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Annotated

from pydantic import Field

from headbench.engine.decoding import decode
from headbench.errors import HeadbenchError
from headbench.experiments.common import Ranked, top_sets
from headbench.knockouts.generation import free_values
from headbench.knockouts.lab import Lab
from headbench.progress import Progress
from headbench.report import Finding, Plot, Report, Series, Texts
from headbench.settings import Prompt, Settings


class Parameters(Ranked):
    texts: Annotated[dict[str, Prompt], Field(min_length=1, max_length=100)]
    lead: Annotated[int, Field(ge=1, le=20)] = 2
    """How many of the text's first tokens start the third copy."""


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    model, tokenizer = lab.model, lab.model.tokenizer
    ranking, sizes = parameters.ranking(lab, "token", settings), [0, *parameters.sizes(lab)]
    values, described = free_values(lab, ranking[:1], settings)
    report = Report(settings=described | {"seed": settings.seed}, notes=["Generation is greedy."])
    curves = Plot("How much of the text comes through", "token heads out", "share of words", [])
    for name, text in parameters.texts.items():
        tokens = tokenizer.continuation(text)
        prompt = [
            *tokenizer.prompt(text),
            tokenizer.newline,
            *tokens,
            tokenizer.newline,
            *tokens[: parameters.lead],
        ]
        if not 0 < (steps := len(tokens) - parameters.lead) <= model.context - len(prompt):
            raise HeadbenchError(
                f"the text {name!r} is too {'long' if steps > 0 else 'short'} to be copied three times"
            )
        lab.used[f"paraphrase {name}"] = lambda prompt=prompt: [{"tokens": prompt}]  # type: ignore[misc]
        new = []
        for _, chosen in decode(model, [prompt] * len(sizes), [ranking[:k] for k in sizes], values, steps):
            new.append(chosen)
            lab.on_progress(Progress(f"copying the {name}", len(new), steps))
        copies = [tokenizer.decode([*tokens[: parameters.lead], *row]) for row in zip(*new, strict=True)]
        original = tokenizer.decode(tokens)
        alike = [SequenceMatcher(None, _words(original), _words(copy), autojunk=False).ratio() for copy in copies]
        changed = next((i for i, copy in enumerate(copies) if copy != original), None)
        if changed is None:
            verdict = f"The {name} is still copied exactly with {sizes[-1]} token heads out."
        elif changed == 0:
            verdict = f"The model is too weak to copy the {name} even when intact."
        else:
            verdict = (
                f"The {name} first changes with {sizes[changed]} token heads out, "
                f"where {alike[changed]:.0%} of its words come through."
            )
            report.findings[f"{name}_k"] = Finding(f"Heads out when the {name} first changes", sizes[changed])
            report.sets = report.sets or top_sets({"token": ranking}, sizes[changed])
        report.verdict = [*report.verdict, verdict]
        report.blocks = [
            *report.blocks,
            Texts(f"The {name}", [(f"k = {k}", c) for k, c in zip(sizes, copies, strict=True)]),
        ]
        curves.series.append(Series(name, sizes, alike))
        yield report.copy()
    report.blocks = [*report.blocks, curves]
    report.verdict = [*report.verdict, "Whether a changed copy keeps the meaning is for the reader to judge."]
    yield report

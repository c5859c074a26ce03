"""§6 and Appendix F: patching heads between translation prompts moves the word, and leaves the language."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from headbench.corpora.readers import LANGUAGES, Entry
from headbench.engine.decoding import decode
from headbench.errors import HeadbenchError
from headbench.experiments.common import Ranked, Ranking, top_sets
from headbench.heads import Head
from headbench.knockouts.generation import last_outputs
from headbench.knockouts.lab import Lab
from headbench.progress import Progress
from headbench.report import Cell, Finding, Plot, Report, Series, Table
from headbench.results import Array, Estimate
from headbench.settings import Settings, one_of
from headbench.tasks.source import Source, random

PROMPTS = 128
SHOTS = 5
NEW_TOKENS = 10
OUTCOMES = ("source word, base language", "base word, source language", "unchanged")
_WEAK = 0.15
_END = re.compile(r'["”\n]')

Direction = Annotated[list[Annotated[str, one_of("language", LANGUAGES)]], Field(min_length=2, max_length=2)]


class Parameters(Ranked):
    source: Direction = ["es", "it"]
    base: Direction = ["fr", "en"]
    rankings: Annotated[list[Ranking], Field(min_length=1)] = ["concept", "last-token"]


@dataclass(frozen=True)
class Trial:
    source: list[int]
    base: list[int]
    accepted: list[list[str]]  # for each of the outcomes, then for the source prompt's own answer


def is_right(answer: str, accepted: Sequence[str]) -> bool:
    """Whether the answer contains an accepted word, or is contained in one. An empty answer is wrong."""
    said = _END.split(answer)[0].strip().casefold()
    return bool(said) and any(said in word.casefold() or word.casefold() in said for word in accepted)


def trials(source: Source, parameters: Parameters, seed: int, n: int) -> tuple[list[Trial], dict[str, object]]:
    directions = (parameters.source, parameters.base)
    needed = {*parameters.source, *parameters.base}
    pools = [[e for e in source.corpus.lexicon(start) if needed <= e.keys()] for start, _ in directions]
    if (distinct := min(map(len, pools))) < SHOTS + 2:
        raise HeadbenchError(
            f"the data has {distinct} words in all of {', '.join(sorted(needed))}; this needs {SHOTS + 2}"
        )
    orders = [random(seed, "translation", side).permutation(len(pool)) for side, pool in enumerate(pools)]

    def prompt(direction: list[str], shots: list[Entry], query: Entry) -> list[int]:
        start, end = direction
        lines = [f'{LANGUAGES[start]}: "{e[start][0]}" - {LANGUAGES[end]}: "' for e in (*shots, query)]
        answered = (f'{line}{entry[end][0]}"\n' for line, entry in zip(lines, shots, strict=False))
        return source.tokenizer.prompt("".join(answered) + lines[-1])

    def trial(index: int) -> Trial:
        rng, (theirs, ours) = (
            random(seed, "translation shots", index),
            (parameters.source[1], parameters.base[1]),
        )
        base = pools[1][orders[1][index % len(pools[1])]]
        candidates = (pools[0][orders[0][(index + i) % len(pools[0])]] for i in range(len(pools[0])))
        word = next((e for e in candidates if not set(e[ours]) & set(base[ours])), base)
        prompts = []
        for direction, pool, query in zip(directions, pools, (word, base), strict=True):
            others = [pool[i] for i in rng.choice(len(pool), SHOTS + 2, replace=False)]
            prompts.append(prompt(direction, [e for e in others if e not in (word, base)][:SHOTS], query))
        return Trial(prompts[0], prompts[1], [word[ours], base[theirs], base[ours], word[theirs]])

    described: dict[str, object] = {"n": n, "seed": seed, "method": "patching"}
    described["data"] = source.corpus.source(*(f"{start} lexicon" for start, _ in directions))
    return [trial(index) for index in range(n)], described | ({"distinct_words": distinct} if distinct < n else {})


def outcomes(lab: Lab, some: Sequence[Trial], sets: Sequence[Sequence[Head]]) -> Array:
    """What each trial's answer is under each set, and last in its source prompt alone, [trial, set, outcome]."""
    model = lab.model
    prompts = [prompt for trial in some for prompt in (*[trial.base] * len(sets), trial.source)]
    values = last_outputs(model, [trial.source for trial in some]).repeat_interleave(len(sets) + 1, 1)
    new: list[list[int]] = []
    for _, chosen in decode(model, prompts, [*sets, []] * len(some), values, NEW_TOKENS, from_last=True):
        new.append(chosen)
        answers = [model.tokenizer.decode(row) for row in zip(*new, strict=True)]
        if all(_END.search(answer) for answer in answers):
            break
    accepted = (trial.accepted for trial in some for _ in range(len(sets) + 1))
    right = [[is_right(answer, words) for words in each] for answer, each in zip(answers, accepted, strict=True)]
    return np.array(right, np.float32).reshape(len(some), len(sets) + 1, -1)


def patching(lab: Lab, settings: Settings, parameters: Parameters, aim: int) -> Iterator[Report]:
    """The share of each outcome against k. The verdict is on whether patching brings outcome number `aim`."""
    every, described = trials(lab.source(settings.data), parameters, settings.seed, settings.n or PROMPTS)
    lab.used["translation"] = lambda: ({"tokens": trial.base, "source": trial.source} for trial in every)
    rankings = {name: parameters.ranking(lab, name, settings) for name in parameters.rankings}
    sizes = parameters.sizes(lab)
    sets = [[], *(heads[:k] for heads in rankings.values() for k in sizes)]
    lengths = ((len(sets) + 1) * max(len(trial.base), len(trial.source)) // 3 for trial in every)
    results = np.full((len(every), len(sets) + 1, len(OUTCOMES) + 1), np.nan, np.float32)

    def measure(batch: range) -> Array:
        lab.on_progress(Progress("patching", batch.start, len(every)))
        return outcomes(lab, every[batch.start : batch.stop], sets)

    for batch, measured in lab.model.team.map(measure, lab.model.batches(lengths)):
        results[batch.start : batch.stop] = measured
        report = _report(results, parameters, rankings, sizes, aim)
        report.settings = described
        yield report


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    return patching(lab, settings, parameters, aim=0)


def _report(
    results: Array, parameters: Parameters, rankings: dict[str, list[Head]], sizes: list[int], aim: int
) -> Report:
    source, base = ("-".join(direction) for direction in (parameters.source, parameters.base))
    able = {source: Estimate.of(results[:, -1, -1]), base: Estimate.of(results[:, 0, 2])}
    report = Report(
        findings={
            "source_accuracy": Finding.of(f"Intact accuracy on the source, {source}", able[source]),
            "base_accuracy": Finding.of(f"Intact accuracy on the base, {base}", able[base]),
        }
    )
    if (done := able[base].n) < len(results):
        report.verdict.append(f"So far, {done} of {len(results)} prompts.")
    report.verdict += [
        f"The intact model is too weak to translate {name} (accuracy {accuracy.value:.2f}); read on with care."
        for name, accuracy in able.items()
        if accuracy.value < _WEAK
    ]
    does = ("moves the source word into the base language", "changes the language and keeps the word")[aim]
    for index, name in enumerate(rankings):
        own = results[:, [0, *range(1 + index * len(sizes), 1 + (index + 1) * len(sizes))]]  # [trial, k, outcome]
        curves = [[Estimate.of(own[:, i, outcome]) for i in range(own.shape[1])] for outcome in range(len(OUTCOMES))]
        best = max(range(1, own.shape[1]), key=lambda i: curves[aim][i].value)
        gain, k = Estimate.of(own[:, best, aim] - own[:, 0, aim]), sizes[best - 1]
        figures = f"{curves[aim][best].value:.2f} of answers at k = {k}, against {curves[aim][0].value:.2f} unpatched"
        clear = gain.clear and gain.value > 0
        report.verdict.append(
            f"Patching the top {name} heads {does}: {figures}."
            if clear
            else f"There is no clear sign that patching the top {name} heads {does}: at best {figures}."
        )
        report.findings[f"{name.replace('-', '_')}_patched"] = Finding.of(
            f"{OUTCOMES[aim].capitalize()}: top {k} {name}", curves[aim][best]
        )
        report.sets |= top_sets(rankings, k, [name])
        title = f"The top {name} heads, patched from {source} into {base}"
        rows: list[list[Cell]] = [[size, *row] for size, *row in zip([0, *sizes], *curves, strict=True)]
        series = [Series.of(label, [0, *sizes], curve) for label, curve in zip(OUTCOMES, curves, strict=True)]
        report.blocks += [Plot(title, "k", "share of answers", series), Table("", ["k", *OUTCOMES], rows)]
    return report

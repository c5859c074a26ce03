"""Each head alone against all together, with the same knockouts on ordinary text as a control."""

from collections.abc import Iterator, Sequence

import numpy as np

from headbench.heads import Head
from headbench.knockouts.evaluator import INTACT, Evaluator
from headbench.knockouts.lab import Lab
from headbench.results import Estimate, Knockout
from headbench.settings import Settings


def compare(
    lab: Lab, heads: Sequence[Head], settings: Settings, *, control: bool = True
) -> Iterator[Knockout]:
    """Ever fuller results: the joint effect comes first, then the singles, then the control."""
    evaluators = [lab.evaluator(settings)]
    if control and heads and settings.task != "text":
        evaluators.append(control_evaluator(lab, settings))

    def so_far() -> Knockout:
        result, *controls = (summarise(evaluator, heads) for evaluator in evaluators)
        result.control = controls[0] if controls else None
        return result

    singles = [[head] for head in heads]
    # A few singles ride along with the joint knockout, which saves running the intact layers twice.
    unknown = [single for single in singles if np.isnan(evaluators[0].values(single)).any()]
    stages = [[heads], singles] if len(unknown) > 1 else [[heads, *singles]]
    yield so_far()
    for sets in stages:
        for _ in evaluators[0].measure(sets, "knockouts"):
            yield so_far()
    for evaluator in evaluators[1:]:
        for _ in evaluator.measure([heads, *singles], "control"):
            yield so_far()


def control_evaluator(lab: Lab, settings: Settings) -> Evaluator:
    """The task `text` at its usual size, under the same method."""
    text = Settings(task="text", method=settings.method, seed=settings.seed, data=settings.data)
    return lab.evaluator(text, listed=False)


def summarise(evaluator: Evaluator, heads: Sequence[Head]) -> Knockout:
    baseline = Estimate.of(evaluator.values(INTACT))
    sums = sum((evaluator.effects([head]).astype(np.float64) for head in heads), evaluator.effects(INTACT))
    summed = Estimate.of(sums)
    return Knockout(
        heads=[str(head) for head in heads],
        baseline=baseline.value,
        baseline_stderr=baseline.stderr,
        single={str(head): evaluator.effect([head]) for head in heads},
        joint=evaluator.effect(heads),
        sum_of_singles=summed.value,
        sum_of_singles_stderr=summed.stderr,
        interaction=Estimate.of(evaluator.effects(heads) - sums),
        settings=dict(evaluator.settings),
    )

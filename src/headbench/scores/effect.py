"""The effect score: what the task loses without each head. It under-rates heads that back each other up."""

import numpy as np

from headbench.knockouts.lab import Lab
from headbench.progress import Progress
from headbench.results import Array
from headbench.scores.sampling import Sampler
from headbench.settings import Settings


def effect(lab: Lab, settings: Settings) -> Sampler:
    """Each head's single-knockout effect on the task."""
    evaluator, shape = lab.evaluator(settings), lab.model.shape
    singles = [frozenset([head]) for head in shape.all()]
    n = len(evaluator.task.rows)

    def measure(rows: range) -> Array:
        evaluator.measure_rows(singles, rows, Progress("effect", rows.start, n))
        effects = [evaluator.effects(single)[rows.start : rows.stop] for single in singles]
        return np.stack(effects, 1).reshape(len(rows), *shape)

    # n stays out of the key, so a larger sample carries on from a smaller unless the method's values change.
    task = {name: value for name, value in evaluator.settings.items() if name != "n"}
    key = [task, evaluator.method.key, lab.source(settings.data).corpus.digest]
    return Sampler(n, key, evaluator.settings, evaluator.batches, measure)

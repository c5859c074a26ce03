"""A greedy search for a small set that does most of a larger one's damage."""

from collections.abc import Iterator, Sequence

from headbench.analyses import Search, Step
from headbench.heads import Head
from headbench.knockouts.evaluator import Evaluator


def search(evaluator: Evaluator, heads: Sequence[Head], among: Sequence[Head], share: float) -> Iterator[Search]:
    """Add whichever of `among` hurts most, until the damage is `share` of that of `heads`."""
    list(evaluator.measure([heads], "the whole set"))
    whole = evaluator.estimate(heads)
    result = Search([str(head) for head in heads], whole, share, len(among), settings=evaluator.settings)
    found: list[Head] = []
    while whole.value > 0 and not result.reached and len(found) < len(among):
        yield result.copy()
        left = [head for head in among if head not in found]
        list(evaluator.measure([[*found, head] for head in left], f"search, step {len(found) + 1}:"))
        found.append(max(left, key=lambda head: evaluator.estimate([*found, head]).value))
        damage = evaluator.estimate(found)
        result.steps = [*result.steps, Step(str(found[-1]), damage, damage.value / whole.value)]
        result.found, result.reached = [str(head) for head in found], damage.value >= share * whole.value
    result.finished = True
    yield result

"""A number for every head. Each score is one small file, and one line here."""

from collections.abc import Callable, Iterator

from headbench.errors import unknown
from headbench.knockouts.lab import Lab
from headbench.results import Score
from headbench.scores import copying, effect, induction
from headbench.scores.sampling import Sampler, refine
from headbench.settings import Settings

SAMPLERS: dict[str, Callable[[Lab, Settings], Sampler]] = {
    "induction": induction.induction,
    "token": copying.token,
    "concept": copying.concept,
    "effect": effect.effect,
}


def score(lab: Lab, name: str, settings: Settings) -> Iterator[Score]:
    if name not in SAMPLERS:
        raise unknown("score", name, SAMPLERS)
    return refine(lab, name, SAMPLERS[name](lab, settings))

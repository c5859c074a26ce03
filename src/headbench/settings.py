"""The choices that a measurement depends on. Sessions, presets, commands and the API all share them."""

from collections.abc import Iterable
from typing import Annotated, TypedDict

from pydantic import AfterValidator, Field

from headbench.documents import Record, located
from headbench.errors import unknown

MAX_PROMPTS = 100_000
MAX_PROMPT_CHARACTERS = 1_000_000
FULL_SAMPLE = 1024  # the paper's number of prompts
DEFAULT_PROMPT = "the false azure in the windowpane\nthe false azure in the"

METHODS = {
    "mean": "its mean over ordinary text",
    "task-mean": "its mean over the task's prompts and positions",
    "position-mean": "its mean at that position over the task's prompts",
    "resample": "its output on another of the task's prompts",
    "zero": "zero",
}
TASKS = {
    "induction": "loss on the second copy of 50 random tokens",
    "text": "loss on ordinary text",
    "prompt": "loss on the tokens of the prompt",
}
SCORES = {
    "induction": "attention to the token after the earlier occurrence",
    "token": "token copying: rise in P(next random token) when patched",
    "concept": "concept copying: rise in P(concept's second token) when patched",
    "effect": "damage to the task when the head alone is knocked out",
}


def one_of(kind: str, choices: Iterable[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name.lower() not in choices:
            raise unknown(kind, name, choices)
        return name.lower()

    return AfterValidator(located(check))


Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Settings(Record):
    task: Annotated[str, one_of("task", TASKS)] = "induction"
    method: Annotated[str, one_of("method", METHODS)] = "mean"
    n: Annotated[int, Field(ge=1, le=MAX_PROMPTS)] | None = None
    seed: Seed = 0
    data: str = "builtin"
    prompt: Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS)] = DEFAULT_PROMPT


class Options(TypedDict, total=False):
    """`Settings`, as keyword arguments."""

    task: str
    method: str
    n: int | None
    seed: int
    data: str
    prompt: str


class Sampling(Record):
    max_tokens: Annotated[int, Field(ge=1, le=MAX_PROMPTS)] = 24
    temperature: Annotated[float, Field(ge=0, le=100)] = 0.0
    seed: Seed = 0

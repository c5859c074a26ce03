"""What a knockout is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass

from headbench.errors import HeadbenchError
from headbench.tasks.source import Source


@dataclass(frozen=True, slots=True)
class Row:
    """One prompt. The model is judged on predicting `tokens[start:]`."""

    tokens: Sequence[int]
    start: int


@dataclass(frozen=True)
class Task:
    name: str
    rows: list[Row]


def prompt_tokens(source: Source, prompt: str) -> list[int]:
    """A user's prompt after one BOS, if the model can read it."""
    tokens = source.tokenizer.prompt(prompt)
    if len(tokens) == 1:
        raise HeadbenchError("the prompt is empty; type some text")
    if len(tokens) > source.context:
        raise HeadbenchError(
            f"the prompt is too long: {len(tokens):,} tokens, and this model reads {source.context:,}; shorten it"
        )
    return tokens

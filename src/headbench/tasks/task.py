"""What a knockout is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from headbench.errors import HeadbenchError
from headbench.tasks.source import Source


@dataclass(frozen=True, slots=True)
class Row:
    """One prompt. The model is judged on predicting `tokens[start:]`."""

    tokens: Sequence[int]
    start: int
    wrong: tuple[int, int] | None = None
    """The index in `tokens` at which a wrong answer parts from the right one, and its token there."""
    reference: Sequence[int] | None = None


@dataclass(frozen=True)
class Task:
    name: str
    rows: list[Row]
    key: object
    """All that a row depends on, besides the tokenizer and its index."""
    metric: str = "loss"
    answers: bool = False
    """Whether each row ends in an answer, which is judged whole, or is running text, judged by the token."""
    parts: tuple[str, ...] = ()
    """The parts of the corpus that it is made of."""
    details: dict[str, object] = field(default_factory=dict)


def prompt_tokens(source: Source, prompt: str, what: str = "prompt") -> list[int]:
    """A user's prompt after one BOS, if the model can read it."""
    tokens = source.tokenizer.prompt(prompt)
    if len(tokens) == 1:
        raise HeadbenchError(f"the {what} is empty; type some text")
    if len(tokens) > source.context:
        raise HeadbenchError(
            f"the {what} is too long: {len(tokens):,} tokens, and this model reads {source.context:,}; shorten it"
        )
    return tokens

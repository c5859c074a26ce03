"""A user's rows of text, in tokens."""

import unicodedata

from headbench.errors import HeadbenchError
from headbench.own_task import Example, OwnTask
from headbench.settings import Settings
from headbench.tasks.source import Source
from headbench.tasks.task import Row, Task, prompt_tokens

_OPENERS = "([{“‘«¿¡$#/"
_CLOSERS = ".,;:!?)]}%"


def own(source: Source, settings: Settings) -> Task:
    task = settings.task
    assert isinstance(task, OwnTask)
    rows = []
    for index, example in enumerate(task.rows[: settings.n]):
        try:
            rows.append(tokenised(source, example))
            if settings.metric == "logit-diff" and not example.wrong:
                raise HeadbenchError("logit-diff needs a wrong answer, and this row has none")
        except HeadbenchError as error:
            raise HeadbenchError(f"{task.place(index)}: {error}") from error
    first = "|".join(map(source.tokenizer.label, rows[0].tokens[rows[0].start :][:8]))
    details: dict[str, object] = {"first_answer": f"|{first}|", "rows": task.digest[:8]}
    return Task(task.name, rows, task.digest, answers=True, details=details)


def tokenised(source: Source, example: Example) -> Row:
    prompt = prompt_tokens(source, example.prompt.rstrip(" "))
    answer = source.tokenizer.continuation(_spaced(example, example.answer))
    if not answer:
        raise HeadbenchError("the answer has no tokens")
    if len(prompt) + len(answer) - 1 > source.context:
        raise HeadbenchError(f"the prompt and the answer are longer than the model's {source.context:,} tokens")
    wrong = reference = None
    if example.wrong:
        other = source.tokenizer.continuation(_spaced(example, example.wrong))
        pairs = enumerate(zip(answer, other, strict=False), len(prompt))
        wrong = next(((index, theirs) for index, (ours, theirs) in pairs if ours != theirs), None)
        if wrong is None:
            raise HeadbenchError("the wrong answer has no token that differs from the answer's")
    if example.reference:
        reference = [*prompt_tokens(source, example.reference.rstrip(" "), "reference"), *answer[:-1]]
    return Row([*prompt, *answer], len(prompt), wrong, reference)


def _spaced(example: Example, answer: str) -> str:
    """The answer with the one space before it that running text would have, whoever typed it or not."""
    prompt, word = example.prompt, answer.strip(" ")
    if not word:
        return ""
    if prompt.endswith(" ") or answer.startswith(" "):
        return f" {word}"
    quote_open = prompt[-1] in "\"'" and (len(prompt) == 1 or prompt[-2] in f" \n={_OPENERS}")
    punctuation = word[0] in _CLOSERS and not word[1:2].isalnum()
    # Chinese and Japanese put no spaces between words; Korean does.
    unspaced = unicodedata.east_asian_width(prompt[-1]) in "WF" and not "가" <= prompt[-1] <= "힣"
    joined = prompt[-1].isspace() or word[0].isspace() or prompt[-1] in _OPENERS
    return word if example.glued or joined or quote_open or punctuation or unspaced else f" {word}"

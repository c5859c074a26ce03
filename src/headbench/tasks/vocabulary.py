"""The vocabulary lists of Feucht et al. (2025), §4.

A heading and ten numbered words; a second heading, nine answers and "10.". The answer's first token counts.
"""

from collections.abc import Callable

from headbench.errors import HeadbenchError
from headbench.settings import Settings
from headbench.store import digest
from headbench.tasks.source import Source, random
from headbench.tasks.task import Row, Task

PROMPTS = 64
WORDS = 10
_LANGUAGES = {"fr": "French", "de": "German", "es": "Spanish", "it": "Italian", "pt": "Portuguese"}
HEADINGS = {
    **{f"{code}-en": (f"{name} vocab:", "English translation:") for code, name in _LANGUAGES.items()},
    "synonym": ("Words:", "Synonyms:"),
    "antonym": ("Words:", "Antonyms:"),
    "title": ("Lowercase Words:", "Capitalized Words:"),
    "caps": ("Lowercase Words:", "Capitalized Words:"),
    "copy": ("English vocab:", "English vocab:"),
    "nonsense": ("Vocab:", "Vocab:"),
}
_FROM_ENGLISH: dict[str, Callable[[str], str]] = {"title": str.capitalize, "caps": str.upper, "copy": str}

Tokens = tuple[int, ...]


def vocabulary(source: Source, settings: Settings) -> Task:
    name, tokenizer, n = settings.task_name, source.tokenizer, settings.n or PROMPTS
    parts, pairs = ((), []) if name == "nonsense" else _pairs(source, name, settings.word_length)
    first, second = HEADINGS[name]
    openings = tokenizer.prompt(first), [tokenizer.newline, *tokenizer.continuation(second)]
    numbers = [[tokenizer.newline, *tokenizer.continuation(f"{i}.")] for i in range(1, WORDS + 1)]
    queries = random(settings.seed, name).permutation(len(pairs))  # every word is asked once before any twice

    def row(index: int) -> Row:
        rng = random(settings.seed, name, index + 1)
        if pairs:
            query = pairs[queries[index % len(pairs)]]
            others = (pairs[i] for i in rng.choice(len(pairs), min(len(pairs), 4 * WORDS), replace=False))
            chosen = [*[pair for pair in others if pair[0] != query[0]][: WORDS - 1], query]
        else:
            words = rng.choice(tokenizer.ordinary, (WORDS, settings.word_length or 2)).tolist()
            chosen = [(word, word) for word in words]
        tokens = []
        for side, opening in enumerate(openings):
            tokens += opening
            for number, pair in zip(numbers, chosen, strict=True):
                tokens += [*number, *pair[side]]
        start = len(tokens) - len(chosen[-1][1])
        return Row(tokens[: start + 1], start)

    details: dict[str, object] = {"word_length": settings.word_length} if settings.word_length else {}
    if 0 < len(pairs) < n:
        details["distinct_words"] = len(pairs)
    key = [settings.seed, settings.word_length, digest(pairs)]
    return Task(name, [row(index) for index in range(n)], key, "accuracy", True, parts, details)


def _pairs(source: Source, name: str, length: int | None) -> tuple[tuple[str], list[tuple[Tokens, Tokens]]]:
    """The task's word pairs in tokens, one for each first word."""
    corpus = source.corpus
    if name in _FROM_ENGLISH:
        part = "fr-en"
        words = [(word, _FROM_ENGLISH[name](word)) for _, word in corpus.translations("fr") if word.islower()]
    else:
        part = name
        words = corpus.translations(name[:2]) if name.endswith("-en") else corpus.relation(name)
    first = dict(reversed(words))
    sides = (source.tokenizer.after_space(list(side)) for side in (first.keys(), first.values()))
    pairs = [
        (tuple(word), tuple(answer))
        for word, answer in zip(*sides, strict=True)
        if word and answer and (name == "copy" or word[0] != answer[0]) and length in (None, len(word))
    ]
    if len(dict(pairs)) < WORDS:
        of_length = f" of {length} tokens" if length else ""
        raise HeadbenchError(
            f"the task {name} needs {WORDS} word pairs{of_length} whose first tokens differ, "
            f"and the data ({corpus.source(part)}) has {len(pairs)}"
        )
    return (part,), list(dict(pairs).items())

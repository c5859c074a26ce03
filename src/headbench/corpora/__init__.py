"""The text, concepts and word lists from which prompts are made: built in, the paper's, or the user's."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from headbench.corpora import download, readers
from headbench.corpora.readers import Entry, Pair
from headbench.errors import HeadbenchError
from headbench.files import expand
from headbench.progress import OnProgress, ignore
from headbench.store import digest

BUILT_IN = Path(__file__).parents[1] / "data"
_WORDS = BUILT_IN / "words"
_NAMES = "concepts.txt, text.txt, text.jsonl, word lists such as fr-en.tsv, or a copy of the paper's repository"

T = TypeVar("T")


class Corpus:
    """Each part is read when it is first needed.

    A folder supplies the parts that it has, and the built-in data the rest. `source` says which was which.
    """

    def __init__(self, data: str, on_progress: OnProgress = ignore) -> None:
        self._data = data
        self._on_progress = on_progress
        self._folder = download.folder() if data == "paper" else expand(data)
        self._sources: dict[str, str] = {}
        self._read: dict[str, Any] = {}
        if data not in ("builtin", "paper") and not any(
            next(self._folder.glob(pattern), None) for pattern in readers.PATTERNS
        ):
            raise HeadbenchError(f"no data in {data!r}; give builtin, paper, or a folder with {_NAMES}")

    def source(self, *parts: str) -> str:
        """Where those of `parts` that have been read came from, in words."""
        groups: dict[str, list[str]] = {}
        for part in dict.fromkeys(part for part in parts if part in self._sources):
            groups.setdefault(self._sources[part], []).append(part)
        if len(groups) == 1:
            return next(iter(groups))
        return "; ".join(f"{', '.join(names)}: {source}" for source, names in groups.items())

    @property
    def passages(self) -> list[str]:
        built_in = sorted(BUILT_IN.glob("passages/*.txt"))
        return self._part("text", ["text.jsonl", "text.txt"], built_in, readers.passages)

    @property
    def concepts(self) -> list[str]:
        own = ["concepts.txt", "concepts.csv", "data/counterfact_expanded.csv"]
        return self._part("concepts", own, [BUILT_IN / "concepts.txt"], readers.concepts)

    @cached_property
    def text_digest(self) -> str:
        return digest(self.passages)

    @cached_property
    def concept_digest(self) -> str:
        return digest(self.concepts)

    def span_key(self, seed: int, *, concepts: bool) -> object:
        """All that the copying and matching scores' prompts depend on."""
        return [seed, self.text_digest, self.concept_digest if concepts else None]

    def translations(self, language: str) -> list[Pair]:
        """Words of a language, each with its English."""
        own = [
            *readers.tables(f"{language}-en"),
            f"data/conneauetal_2017/en-{language}.txt",
            *readers.tables("translations"),
        ]
        return self._part(
            f"{language}-en",
            own,
            [_WORDS / "translations.tsv"],
            lambda path: readers.translations(path, language, "en"),
        )

    def relation(self, name: str) -> list[Pair]:
        """English words, each with its `synonym` or `antonym`."""
        own = [*readers.tables(name), f"data/nguyenetal_2017/all_{name}s.csv"]
        return self._part(name, own, [_WORDS / f"{name}.tsv"], readers.pairs)

    def lexicon(self, language: str) -> list[Entry]:
        """Words in many languages with their accepted alternatives, for prompts that start from `language`."""
        own = [*readers.tables("translations"), f"data/dumasetal_2025/{language}/word_translation2.csv"]
        return self._part(f"{language} lexicon", own, [_WORDS / "translations.tsv"], readers.lexicon)

    def function_task(self, name: str) -> list[Pair]:
        """One of the tasks of Todd et al. (2024)."""

        def read(path: Path) -> list[Pair]:
            if path.stem != "translations":
                return readers.pairs(path)
            words = readers.translations(path, "en", "fr")
            return words if name == "english-french" else [(word, word.capitalize()) for word, _ in words]

        own = [f"function-vectors/{name}.json", *readers.tables(name)]
        built_in = "translations" if name in ("english-french", "capitalize") else name
        return self._part(f"fv {name}", own, [_WORDS / f"{built_in}.tsv"], read)

    def _part(self, part: str, own: list[str], built_in: list[Path], read: Callable[[Path], list[T]]) -> list[T]:
        if part not in self._read:
            files, source = built_in, "built-in (model-written)"
            if self._data == "paper":
                path, source = download.fetch(own, self._on_progress)
                files = [path]
            elif self._data != "builtin" and (found := [f for n in own if (f := self._folder / n).is_file()]):
                files, source = found[:1], f"folder {self._folder.resolve().name}"
            items = [item for file in files for item in read(file)]
            if not items:
                raise HeadbenchError(f"{files[0]} has nothing in it that can serve as {part}")
            self._read[part], self._sources[part] = items, source
        result: list[T] = self._read[part]
        return result

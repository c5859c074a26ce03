"""The ordinary text and the concepts from which prompts are made."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from headbench.errors import HeadbenchError
from headbench.files import read_text
from headbench.store import digest

DATA = Path(__file__).parent / "data"
_PASSAGE_CHARACTERS = 2000  # only the start of a long document is used


@dataclass
class Corpus:
    source: str
    """Where the data came from, in words."""
    passages: list[str]
    concepts: list[str]

    @cached_property
    def digest(self) -> str:
        return digest([self.passages, self.concepts])


def load_corpus(data: str) -> Corpus:
    """The built-in data, with whatever the folder `data` holds in its place."""
    passages = [passage for file in sorted(DATA.glob("passages/*.txt")) for passage in _passages(file)]
    concepts = _concepts(DATA / "concepts.txt")
    if data == "builtin":
        return Corpus("built-in (model-written)", passages, concepts)
    folder = Path(data).expanduser()
    texts = [file for name in ("text.jsonl", "text.txt") if (file := folder / name).is_file()]
    own_concepts = (folder / "concepts.txt").is_file()
    if not texts and not own_concepts:
        raise HeadbenchError(
            f"no data in {data!r}; give 'builtin' or a folder with concepts.txt, text.txt or text.jsonl"
        )
    name = folder.resolve().name
    return Corpus(
        f"{name if texts else 'built-in'} text, {name if own_concepts else 'built-in'} concepts",
        [passage for file in texts for passage in _passages(file)] if texts else passages,
        _concepts(folder / "concepts.txt") if own_concepts else concepts,
    )


def _concepts(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path).split("\n"))
    return list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))


def _passages(path: Path) -> list[str]:
    text = read_text(path)
    if path.suffix == ".jsonl":
        lines = enumerate(text.split("\n"), 1)
        passages = [_text_of(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    else:
        ruled = re.split(r"^%%[ \t]*$", text, flags=re.MULTILINE)
        passages = ruled if len(ruled) > 1 else re.split(r"\n\s*\n", text)
    return list(
        dict.fromkeys(kept for passage in passages if (kept := passage.strip()[:_PASSAGE_CHARACTERS]))
    )


def _text_of(line: str, place: str) -> str:
    try:
        return str(json.loads(line)["text"].encode().decode())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise HeadbenchError(f'{place}: expected a JSON object such as {{"text": "..."}}') from error

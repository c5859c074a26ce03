"""A user's own task: rows of prompts and answers, as text."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from headbench.documents import Record, validate
from headbench.errors import HeadbenchError, nearest
from headbench.files import expand
from headbench.rows import MAX_ROWS, read_rows
from headbench.store import digest

MAX_CHARACTERS = 1_000_000

_Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class Example(Record):
    prompt: _Text
    answer: _Text
    wrong: _Text | None = None
    reference: _Text | None = None
    glued: bool = False
    """Whether the answer continues the prompt's last word, and so must not be given a space."""
    line: int | None = Field(default=None, exclude=True)

    @field_validator("prompt", "answer")
    @classmethod
    def _not_blank(cls, text: str) -> str:
        if not text.strip(" "):
            raise ValueError("a row needs both a prompt and an answer, and one is blank")
        return text


class OwnTask(Record):
    name: Annotated[str, Field(min_length=1, max_length=300)]
    rows: Annotated[tuple[Example, ...], Field(min_length=1, max_length=MAX_ROWS)]

    @model_validator(mode="after")
    def _references_for_all_or_none(self) -> Self:
        lacking = [index for index, row in enumerate(self.rows) if not row.reference]
        if 0 < len(lacking) < len(self.rows):
            raise ValueError(f"{self.place(lacking[0])}: this row has no reference, though others do")
        return self

    def place(self, index: int) -> str:
        line = self.rows[index].line
        return f"{self.name}, {f'line {line}' if line else f'row {index + 1}'}"

    @cached_property
    def digest(self) -> str:
        return digest([[row.prompt, row.answer, row.wrong, row.reference, row.glued] for row in self.rows])

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnTask) and (self.name, self.digest) == (other.name, other.digest)

    @classmethod
    def read(cls, path: Path) -> Self:
        columns = [name for name in Example.model_fields if name != "line"]
        rows, checked = [], set(columns)
        for line, cells in read_rows(expand(path), columns[:2], optional=columns[2:]):
            place = f"{path}, line {line}: "
            for name in cells.keys() - checked:  # other columns are passed over, unless they look misspelt
                checked.add(name)
                if close := nearest(name, set(columns) - cells.keys(), cutoff=0.8):
                    raise HeadbenchError(f"{place}unknown column {name!r}; did you mean {close!r}?")
            known = {name: cells[name] for name in columns if name in cells}
            rows.append(validate(Example, known | {"line": line}, lambda _, place=place: place))  # type: ignore[misc]
        if not rows:
            raise HeadbenchError(f"{path} has no rows; each needs a prompt and an answer")
        return validate(cls, {"name": path.name, "rows": rows})

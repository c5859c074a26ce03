"""A session: named head sets and the settings around them, in a YAML file that people share."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, model_validator

from headbench.documents import Document, located, to_yaml, validate
from headbench.errors import HeadbenchError, unknown
from headbench.files import write_text
from headbench.heads import Head, Shape
from headbench.model_names import same_model
from headbench.results import ModelInfo
from headbench.settings import SCORES, Options, Sampling, Settings, one_of

VERSION = 1
FIRST_SET = "main"
ROUTES = "routes"  # the view of both copying scores at once


def _head_list(written: object) -> list[Head]:
    items = written.replace(",", " ").split() if isinstance(written, str) else written or []
    if not isinstance(items, list | tuple):
        raise HeadbenchError("a set should be a list of heads, such as [5.5, 7.10]")
    return list(dict.fromkeys(map(Head.parse, items)))


def _set_name(name: str) -> str:
    try:
        Head.parse(name)
    except HeadbenchError:
        if 0 < len(name.strip()) <= 200:
            return name.strip()
    raise HeadbenchError(
        f"{name[:40]!r} cannot name a set; use 1 to 200 characters that do not read as a head"
    )


Heads = Annotated[
    list[Head], PlainValidator(located(_head_list)), PlainSerializer(lambda heads: list(map(str, heads)))
]
Sets = dict[Annotated[str, AfterValidator(located(_set_name))], Heads]


class Session(Settings):
    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    model: Annotated[str, Field(min_length=1, max_length=4096)]
    revision: str | None = None
    shape: Shape | None = None
    sets: Sets = {}
    switched_off: Sets = {}
    active: str = ""
    score: Annotated[str, one_of("score", [*SCORES, ROUTES])] = "induction"
    generation: Sampling = Field(default_factory=Sampling)
    notes: str = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.sets:
            self.sets[FIRST_SET] = []
        if not self.active:
            object.__setattr__(self, "active", next(iter(self.sets)))
        for name in (self.active, *self.switched_off):
            if name not in self.sets:
                raise ValueError(str(unknown("set", name, self.sets)))
        for name, heads in self.switched_off.items():
            if strays := set(heads) - set(self.sets[name]):
                raise ValueError(f"head {min(strays)} is switched off in the set {name!r}, but is not in it")
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return Document.read(Path(path).expanduser()).parse(cls, VERSION)

    def save(self, path: str | PathLike[str]) -> None:
        fields = self.model_dump(mode="json", exclude_none=True)
        fields["data"] = Path(self.data).name  # a path on this machine is no business of a colleague's
        first = ("version", "model", "revision", "shape", "sets", "switched_off", "active")
        write_text(
            Path(path).expanduser(), to_yaml({key: fields[key] for key in first if key in fields} | fields)
        )

    def edit(self, **changes: Any) -> Self:
        """A copy with `changes`, which are checked as a file's would be."""
        return validate(type(self), dict(self) | changes)

    def with_set(self, heads: Iterable[Head], off: Iterable[Head] = (), name: str | None = None) -> Self:
        """A copy whose active set, or a set called `name` that becomes active, is `heads`."""
        name = self.active if name is None else _set_name(name)
        heads, off = list(heads), set(off)
        switched_off = self.switched_off | {name: [head for head in heads if head in off]}
        return self.edit(
            sets=self.sets | {name: heads},
            switched_off={key: value for key, value in switched_off.items() if value},
            active=name,
        )

    @property
    def knockouts(self) -> dict[str, list[Head]]:
        """Each set's heads, without those that are switched off."""
        off = {name: set(heads) for name, heads in self.switched_off.items()}
        return {name: [h for h in heads if h not in off.get(name, ())] for name, heads in self.sets.items()}

    @property
    def heads(self) -> list[Head]:
        """The heads that are knocked out now."""
        return self.knockouts[self.active]

    @property
    def options(self) -> Options:
        """The settings, as keyword arguments for `Bench`."""
        options: Any = {key: getattr(self, key) for key in Settings.model_fields}
        return options  # type: ignore[no-any-return]

    def mismatch(self, info: ModelInfo) -> str | None:
        """Why this session's heads are not those of the model `info`, if they are not."""
        if not same_model(self.model, info.name):
            return f"the session is for {self.model}, not {info.name}"
        if self.shape and self.shape != info.shape:
            return f"the session is for a model of {self.shape} heads, and {info.name} has {info.shape}"
        if self.revision and self.revision not in (info.revision, info.branch):
            return f"the session is for revision {self.revision[:12]} of {self.model}, not {info.branch[:12]}"
        return None

    def for_model(self, info: ModelInfo) -> Self:
        """This session marked as belonging to `info`, which must have all its heads."""
        for heads in self.sets.values():
            for head in heads:
                info.shape.check(head)
        return self.edit(model=info.name, revision=info.revision, shape=info.shape)

"""A session: named head sets and the settings around them, in a YAML file that people share."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from headbench.catalogue import GIVEN_A_SET, ON_THE_TASK, SCORES
from headbench.documents import BadKey, Document, Record, located, validate, write_yaml
from headbench.errors import HeadbenchError, unknown
from headbench.files import expand
from headbench.heads import Head, Shape, parse_list
from headbench.model_names import same_model
from headbench.results import Array, ModelInfo, Score
from headbench.settings import Options, Prompt, Sampling, Settings, one_of
from headbench.store import digest

VERSION = 1
_SOURCE = ("data", "seed", "task", "method", "dtype", "headbench")
FIRST_SET = "main"
ROUTES = "routes"  # the view of both copying scores at once


def _head_list(written: object) -> list[Head]:
    items = [written] if isinstance(written, str) else written or []
    if not isinstance(items, list | tuple):
        raise HeadbenchError("a set should be a list of heads, such as [5.5, 7.10]")
    return parse_list(items)


def _plausible(shape: Shape) -> Shape:
    if not all(1 <= size <= 1000 for size in shape):
        raise ValueError("the shape should be [layers, heads], each from 1 to 1,000")
    return shape


def _set_name(name: str) -> str:
    try:
        Head.parse(name)
    except HeadbenchError:
        if 0 < len(name.strip()) <= 200:
            return name.strip()
    raise HeadbenchError(f"{name[:40]!r} cannot name a set; use 1 to 200 characters that do not read as a head")


Heads = Annotated[list[Head], PlainValidator(located(_head_list)), PlainSerializer(lambda heads: list(map(str, heads)))]


def _distinct_names(sets: object) -> object:
    if isinstance(sets, dict) and len({str(name).strip() for name in sets}) < len(sets):
        raise ValueError("two sets have the same name, but for spaces")
    return sets


Sets = Annotated[dict[Annotated[str, AfterValidator(located(_set_name))], Heads], BeforeValidator(_distinct_names)]


def _rounded(grid: Array) -> list[list[float]]:
    return [[float(f"{value:.6g}") for value in row] for row in grid.tolist()]


class CarriedScore(Record):
    """A score that travels in a session, so that the grid has colours before anything is measured."""

    source: Annotated[str, Field(max_length=1000)]
    n: Annotated[int, Field(ge=1)]
    task: str | None = None
    """For `effect`, a digest of the settings that it was measured under."""
    mean: list[list[float]]
    stderr: list[list[float]] | None = None

    @classmethod
    def of(cls, score: Score, source: str, task: str | None = None) -> Self:
        stderr = _rounded(score.stderr) if np.isfinite(score.stderr).all() else None
        return cls(source=source, n=score.n, task=task, mean=_rounded(score.mean), stderr=stderr)

    @cached_property
    def arrays(self) -> tuple[Array, Array]:
        mean = np.array(self.mean)
        return mean, np.full_like(mean, np.nan) if self.stderr is None else np.array(self.stderr)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, CarriedScore) and self.model_dump() == other.model_dump())


class Session(Settings):
    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    model: Annotated[str, Field(min_length=1, max_length=4096)]
    revision: str | None = None
    shape: Annotated[Shape, AfterValidator(_plausible)] | None = None
    sets: Sets = {}
    switched_off: Sets = {}
    active: str = ""
    score: Annotated[str, one_of("score", [*SCORES, ROUTES])] = "induction"
    generation: Sampling = Field(default_factory=Sampling)
    source_prompt: Prompt = ""
    notes: Prompt = ""
    scores: dict[
        Annotated[str, one_of("score", [name for name in SCORES if name not in GIVEN_A_SET])], CarriedScore
    ] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.sets:
            self.sets[FIRST_SET] = []
        if not self.active:
            object.__setattr__(self, "active", next(iter(self.sets)))
        for name in (self.active, *self.switched_off):
            if name not in self.sets:
                raise BadKey("active" if name == self.active else "switched_off", unknown("set", name, self.sets))
        for name, heads in self.switched_off.items():
            if strays := set(heads) - set(self.sets[name]):
                raise BadKey(
                    "switched_off", f"head {min(strays)} is switched off in the set {name!r}, but is not in it"
                )
        for name, score in self.scores.items():
            if not self.shape:
                raise BadKey("scores", "a session that carries scores needs a shape, such as [12, 12]")
            for grid in (score.mean, *([] if score.stderr is None else [score.stderr])):
                if len(grid) != self.shape.layers or any(len(row) != self.shape.heads for row in grid):
                    raise BadKey("scores", f"the score {name!r} does not have {self.shape} values")
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return Document.read(expand(path)).parse(cls, VERSION)

    def save(self, path: str | PathLike[str]) -> None:
        fields = self.model_dump(mode="json", exclude_none=True)
        # A path on this machine is no business of a colleague's. A bare name is looked for in the current folder.
        fields["data"] = self.data if self.data in ("builtin", "paper") else f"./{expand(self.data).resolve().name}"
        fields = {key: value for key, value in fields.items() if value or key not in ("scores", "source_prompt")}
        first = ("version", "model", "revision", "shape", "sets", "switched_off", "active")
        write_yaml(expand(path), {key: fields[key] for key in first if key in fields} | fields)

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

    @property
    def _task_digest(self) -> str:
        task = self.task if isinstance(self.task, str) else self.task.digest
        prompt = self.prompt if self.task == "prompt" else ""
        return digest([task, prompt, self.method, self.metric, self.positions, self.n, self.seed, self.word_length])[
            :12
        ]

    def carrying(self, scores: Mapping[str, Score]) -> Self:
        """A copy that carries `scores`, each with a note of how it was measured."""
        carried = {
            name: CarriedScore.of(
                score,
                ", ".join(f"{key} {score.settings[key]}" for key in _SOURCE if key in score.settings),
                self._task_digest if name in ON_THE_TASK else None,
            )
            for name, score in scores.items()
            if name not in GIVEN_A_SET and "source" not in score.settings
        }
        return self.edit(scores=self.scores | carried)

    def carried(self) -> dict[str, Score]:
        """The scores that this session carries, less any that were measured on another task."""
        return {
            name: Score(
                name,
                *score.arrays,
                score.n,
                model=self.model,
                settings={"revision": self.revision, "source": score.source, "n": score.n},
            )
            for name, score in self.scores.items()
            if name not in ON_THE_TASK or score.task == self._task_digest
        }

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
        scores = {} if self.mismatch(info) else self.scores
        return self.edit(model=info.name, revision=info.revision, shape=info.shape, scores=scores)

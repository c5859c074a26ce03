"""§4 and Appendices D and G: accuracy on vocabulary lists as the top heads of each ranking go out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from headbench.catalogue import FULL_SAMPLE
from headbench.errors import HeadbenchError, TooWeak
from headbench.experiments.common import Ranked, in_turn, top_sets
from headbench.heads import Head
from headbench.knockouts.evaluator import Evaluator
from headbench.knockouts.lab import Lab
from headbench.report import Block, Cell, Finding, Plot, Report, Series, Table
from headbench.results import Estimate
from headbench.settings import Settings, one_of
from headbench.tasks.source import random
from headbench.tasks.vocabulary import HEADINGS
from headbench.verdicts import listed

_WEAK = 0.15  # an intact accuracy below which a lesion has nothing to break
_SURVIVES = 0.8  # of the intact accuracy
_LENGTH_SAMPLE = 256

_Task = Annotated[str, one_of("task", HEADINGS)]
_RANKINGS = ("token", "concept", "fv", "random", "next-token", "last-token", "induction")


class Parameters(Ranked):
    tasks: Annotated[list[_Task], Field(min_length=1)] = list(HEADINGS)
    rankings: Annotated[list[Annotated[str, one_of("ranking", _RANKINGS)]], Field(min_length=1)] = list(_RANKINGS[:4])
    word_lengths: list[Annotated[int, Field(ge=1, le=20)]] = [1, 2, 3]
    word_length_tasks: list[_Task] = ["fr-en", "copy"]


@dataclass
class Lesions:
    sizes: list[int]
    data: str = ""
    rankings: dict[str, list[Head]] = field(default_factory=dict)
    tasks: dict[str, Evaluator] = field(default_factory=dict)
    by_length: dict[tuple[str, int], Evaluator] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def accuracy(self, evaluator: Evaluator, ranking: str | None = None, k: int = 0) -> Estimate:
        return Estimate.of(evaluator.values(self.rankings[ranking][:k] if ranking else []))

    def excess(self, task: str, ranking: str, other: str, k: int) -> Estimate:
        """How much more one ranking's top k hurts a task than another's, prompt by prompt."""
        first, second = (self.tasks[task].effects(self.rankings[name][:k]) for name in (ranking, other))
        return Estimate.of(first - second)

    def survives(self, task: str, k: int) -> bool:
        least = _SURVIVES * self.accuracy(self.tasks[task]).value
        return all(self.accuracy(self.tasks[task], name, k).value >= least for name in ("token", "concept"))

    @property
    def can_dissociate(self) -> bool:
        return {"fr-en", "nonsense", "copy"} <= set(self.tasks) and {"token", "concept"} <= set(self.rankings)

    def gaps(self, k: int) -> tuple[Estimate, Estimate]:
        return self.excess("fr-en", "concept", "token", k), self.excess("nonsense", "token", "concept", k)

    def best_k(self) -> int:
        """Where the routes part most widely with `copy` still standing, or else the middle size."""
        if not self.can_dissociate:
            return self.sizes[len(self.sizes) // 2]
        return max(self.sizes, key=lambda k: (self.survives("copy", k), sorted(g.value for g in self.gaps(k))))


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    state = Lesions(parameters.sizes(lab))
    lists = settings.but(n=settings.n or FULL_SAMPLE, metric="accuracy")
    state.tasks = {task: lab.evaluator(lists.but(task=task)) for task in parameters.tasks}
    for name in parameters.rankings:
        if name == "random":
            heads = lab.model.shape.all()
            state.rankings[name] = [heads[i] for i in random(settings.seed, "lesions").permutation(len(heads))]
            continue
        try:
            state.rankings[name] = parameters.ranking(lab, name, settings)
        except TooWeak as error:
            state.notes.append(f"The {name} ranking is left out: {error}.")

    parts = [part for evaluator in state.tasks.values() for part in evaluator.task.parts]
    state.data = lab.source(settings.data).corpus.source(*parts, "text", "concepts")
    sets = [heads[:k] for heads in state.rankings.values() for k in state.sizes]
    for _ in in_turn(evaluator.measure(sets, task) for task, evaluator in state.tasks.items()):
        yield _report(state)

    sets = [state.rankings[name][: state.best_k()] for name in ("token", "concept") if name in state.rankings]
    short = lists.but(n=min(lists.n or FULL_SAMPLE, _LENGTH_SAMPLE))
    for task in parameters.word_length_tasks:
        for length in parameters.word_lengths:
            try:
                state.by_length[task, length] = lab.evaluator(short.but(task=task, word_length=length))
            except HeadbenchError as error:
                state.notes.append(f"Left out of the word lengths: {error}.")
    for _ in in_turn(e.measure(sets, f"{task}, {length} tokens") for (task, length), e in state.by_length.items()):
        yield _report(state)
    yield _report(state)


def _report(state: Lesions) -> Report:
    k, first = state.best_k(), next(iter(state.tasks.values()))
    intact = {task: state.accuracy(evaluator) for task, evaluator in state.tasks.items()}
    weak = [task for task, accuracy in intact.items() if accuracy.value < _WEAK]
    report = Report(notes=list(state.notes), sets=top_sets(state.rankings, k, ("concept", "token", "fv")))
    report.settings = {key: value for key, value in first.settings.items() if key not in ("task", "distinct_words")}
    report.settings["data"] = state.data
    if (done := min(accuracy.n for accuracy in intact.values())) < first.n:
        report.verdict.append(f"So far, {done} of {first.n} prompts a task.")
    if state.can_dissociate and done:
        report.verdict.append(_dissociation(state, k, weak))
        report.findings = {
            "k": Finding("Heads out, k", k),
            "concept_excess": Finding.of("fr-en: lost to concept heads, less to token heads", state.gaps(k)[0]),
            "token_excess": Finding.of("nonsense: lost to token heads, less to concept heads", state.gaps(k)[1]),
        }
        if len(state.sizes) > 1:
            report.notes.append("k is the size at which the two routes part most, chosen on these same prompts.")
    if weak:
        report.verdict.append(
            f"The intact model is too weak for {listed(weak)} (accuracy under {_WEAK}), so lesions show little there."
        )
    if few := [f"{t} {e.settings['distinct_words']}" for t, e in state.tasks.items() if "distinct_words" in e.settings]:
        report.notes.append(f"There were fewer distinct words than prompts: {', '.join(few)}.")

    def row(evaluator: Evaluator, rankings: list[str]) -> list[Cell]:
        return [state.accuracy(evaluator), *(state.accuracy(evaluator, name, k) for name in rankings)]

    names = list(state.rankings)
    rows = [[task, *row(evaluator, names)] for task, evaluator in state.tasks.items()]
    report.blocks = [
        Table(f"Accuracy with the top {k} heads out", ["task", "intact", *names], rows),
        *_curves(state, weak),
    ]
    if state.by_length:
        names = [name for name in ("token", "concept") if name in names]
        rows = [[task, length, *row(evaluator, names)] for (task, length), evaluator in state.by_length.items()]
        report.blocks.append(Table(f"By word length, with {k} heads out", ["task", "tokens", "intact", *names], rows))
    return report


def _dissociation(state: Lesions, k: int, weak: list[str]) -> str:
    semantic, verbatim = (gap.clear and gap.value > 0 for gap in state.gaps(k))
    standing = state.survives("copy", k) and "copy" not in weak
    parts = [
        f"concept heads {'hurt' if semantic else 'do not clearly hurt'} fr-en more than token heads do",
        f"token heads {'hurt' if verbatim else 'do not clearly hurt'} nonsense more than concept heads do",
        f"copy {'survives' if standing else 'does not survive'} both",
    ]
    shows = "shows" if semantic and verbatim and standing else "does not show"
    return f"The double dissociation {shows} here. With {k} heads out, {listed(parts)}."


def _curves(state: Lesions, weak: list[str]) -> Iterator[Block]:
    sizes = [0, *state.sizes]
    for name in state.rankings:
        curves = {task: [state.accuracy(e, name, k) for k in sizes] for task, e in state.tasks.items()}
        relative = [
            Series(task, sizes, [point.value / curve[0].value for point in curve])
            for task, curve in curves.items()
            if task not in weak and curve[0].n
        ]
        if relative:
            yield Plot(
                f"Top {name} heads out, relative to the intact model",
                "k",
                "share of intact accuracy",
                relative,
            )
        rows: list[list[Cell]] = [[task, *curve] for task, curve in curves.items()]
        yield Table(f"Top {name} heads out: accuracy", ["task", *(f"k = {k}" for k in sizes)], rows)

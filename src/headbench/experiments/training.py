"""Appendix B: how the top heads' scores develop over a model's checkpoints."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from headbench.documents import Record
from headbench.errors import HeadbenchError
from headbench.experiments.common import Ranking, top_sets
from headbench.knockouts.lab import Lab
from headbench.model_names import ModelSpec, resolve
from headbench.report import Finding, Plot, Report, Series
from headbench.results import Estimate, Score
from headbench.scores import final_score
from headbench.settings import Settings

_KINDS = ("token", "concept")
_UNMEASURED = Estimate(float("nan"), None, 0)


class Parameters(Record):
    checkpoints: Annotated[list[str], Field(min_length=2, max_length=200)]
    """Revisions of the loaded model, or folders, earliest first."""
    scores: list[Ranking] = ["next-token", "last-token"]
    """To follow besides the two copying scores."""
    top: PositiveInt = 4


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    names = parameters.checkpoints
    specs = [_spec(lab.spec, name) for name in names]
    labels = [Path(name).name for name in names]
    measured: dict[int, dict[str, Score]] = {}
    # The last checkpoint goes first, since it picks the heads to follow.
    for index in (len(names) - 1, *range(len(names) - 1)):
        with lab.visit(specs[index]) as other:
            if other.model.shape != lab.model.shape:
                raise HeadbenchError(
                    f"{names[index]} has {other.model.shape} heads, and {lab.info.name} has {lab.model.shape}"
                )
            measured[index] = {
                name: final_score(other, name, settings) for name in dict.fromkeys([*_KINDS, *parameters.scores])
            }
        yield _report(labels, measured, parameters.top)


def _spec(loaded: ModelSpec, checkpoint: str) -> ModelSpec:
    if Path(folder := resolve(checkpoint)).is_absolute():
        return replace(loaded, model=folder, revision=None, trust_remote_code=False)
    return replace(loaded, revision=checkpoint)


def _report(labels: list[str], measured: dict[int, dict[str, Score]], top: int) -> Report:
    final, steps = measured[len(labels) - 1], range(len(labels))
    rankings = {kind: final[kind].ranking() for kind in _KINDS}
    report = Report(
        sets=top_sets(rankings, top), settings=final["concept"].settings | {"checkpoints": ", ".join(labels)}
    )
    for kind, ranking in rankings.items():
        for name in final:
            series = [
                Series.of(
                    str(head),
                    steps,
                    [measured[i][name].at(head) if i in measured else _UNMEASURED for i in steps],
                )
                for head in ranking[:top]
            ]
            report.blocks.append(Plot(f"The top {kind} heads' {name} score", "checkpoint", name, series, labels))
    if len(measured) < len(labels):
        report.verdict.append(f"So far, {len(measured)} of {len(labels)} checkpoints.")
        return report
    for kind, ranking in rankings.items():
        means = [sum(measured[i][kind].at(head).value for head in ranking[:top]) for i in steps]
        if not any(final[kind].at(head).clear for head in ranking[:top]) or means[-1] <= 0:
            report.verdict.append(f"No {kind} head stands clear of the noise at the last checkpoint.")
            continue
        onset = next(i for i in steps if means[i] >= means[-1] / 2)
        report.findings[f"{kind}_onset"] = Finding(f"Checkpoint, from 1, where {kind} heads are half grown", onset + 1)
        report.verdict.append(f"The top {kind} heads first have half of their final score at {labels[onset]}.")
    early = [
        head
        for head in rankings["concept"][:top]
        if any(measured[i]["token"].at(head).clear and measured[i]["token"].rank(head) <= top for i in steps[:-1])
        and final["token"].rank(head) > top
    ]
    report.findings["former_token_heads"] = Finding("Top concept heads that were once top token heads", len(early))
    report.verdict.append(f"Of the top {top} concept heads, {len(early)} had been top token heads and ceased to be.")
    return report

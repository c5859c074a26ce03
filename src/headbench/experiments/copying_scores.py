"""§2, §3 and Appendices A and C: the copying scores, their controls, and where the copying heads attend."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from headbench.correlations import correlate
from headbench.documents import Record
from headbench.experiments.common import in_turn, top_sets
from headbench.knockouts.lab import Lab
from headbench.report import Cell, Finding, Plot, Report, Series, Table
from headbench.results import Score
from headbench.scores import score
from headbench.settings import Settings

NAMES = ("token", "concept", "next-token", "last-token", "token-second", "concept-first")


class Parameters(Record):
    share: Annotated[float, Field(gt=0, le=1)] = 0.016
    """The share of the heads that counts as the top, though never fewer than eight: the paper's 16 of 1,024."""


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    total = len(lab.model.shape.all())
    k = min(total, max(8, round(parameters.share * total)))
    scores: dict[str, Score] = {}
    for latest in in_turn(score(lab, name, settings) for name in NAMES):
        scores[latest.name] = latest
        if "concept" in scores:
            yield _report(scores, k)


def _report(scores: dict[str, Score], k: int) -> Report:
    report = correlate(scores)
    rankings = {name: scores[name].ranking() for name in ("token", "concept")}
    token, concept = rankings.values()
    overlap = len(set(token[:k]) & set(concept[:k]))
    how = "largely separate" if overlap <= k / 3 else "not well separated in this model"
    report.verdict.insert(0, f"The top {k} token and concept heads share {overlap}, so the two routes are {how}.")
    report.findings["top_overlap"] = Finding(f"Heads in both top {k}s", overlap)
    best = scores["concept"].at(concept[0])
    report.findings["top_concept_score"] = Finding.of(f"Highest concept score ({concept[0]})", best)
    if control := scores.get("token-second"):
        listing = control.at(control.ranking()[0]).value
        ratio = best.value / listing if listing > 0 else float("inf")
        report.findings["concept_over_control"] = Finding("Its ratio to the highest token-second score", ratio)
        report.verdict.append(
            "Heads promote a concept's second token at least three times as much as a second random token."
            if ratio >= 3
            else "Heads promote a second random token over a third as much as a concept's, so the concept score may "
            "reflect the copying of any tokens here."
        )
    if unsure := sum(not scores[name].at(head).clear for name, heads in rankings.items() for head in heads[:k]):
        report.verdict.append(f"{unsure} of these top heads' scores are within two standard errors of zero; raise n.")

    tables = []
    for name, heads in rankings.items():
        columns = [c for c in (name, "next-token", "last-token", "concept-first", "token-second") if c in scores]
        rows: list[list[Cell]] = [[head, *(scores[column].at(head) for column in columns)] for head in heads[:k]]
        tables.append(Table(f"The top {k} {name} heads", ["head", *columns], rows, bars=1))
    layers = range(len(scores["token"].mean))
    counts = {name: Counter(head.layer for head in heads[:k]) for name, heads in rankings.items()}
    by_layer = [Series(name, layers, [count[layer] for layer in layers]) for name, count in counts.items()]
    sizes = sorted({max(1, round(len(token) * step / 36)) for step in range(1, 13)})
    shared = [
        Series("shared", sizes, [len(set(token[:size]) & set(concept[:size])) for size in sizes]),
        Series("by chance", sizes, [size * size / len(token) for size in sizes]),
    ]
    report.blocks[:0] = [
        *tables,
        Plot(f"The top {k} heads by layer", "layer", "heads", by_layer),
        Plot("Heads in both the token and the concept top k", "k", "heads", shared),
    ]
    report.sets = top_sets(rankings, k)
    report.settings = scores["concept"].settings | {"n": ", ".join(f"{s.n} {name}" for name, s in scores.items())}
    return report

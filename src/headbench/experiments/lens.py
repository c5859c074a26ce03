"""§5 and Appendix E: does the concept lens read a word's meaning where the token lens reads its spelling?"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from headbench.display.token_views import words
from headbench.documents import Record
from headbench.experiments.common import Ranked, top_sets
from headbench.knockouts.inspection import lens
from headbench.knockouts.lab import Lab
from headbench.report import Cell, Finding, Report, Table
from headbench.settings import Prompt, Settings

_TOP = 5
_SHOWN = 3


class Context(Record):
    prompt: Prompt
    """The lens reads its last token."""
    meaning: list[str] = []
    """Words that would show that the meaning was read."""


class Parameters(Ranked):
    contexts: Annotated[list[Context], Field(min_length=1, max_length=100)]


def run(lab: Lab, settings: Settings, parameters: Parameters) -> Iterator[Report]:
    k = parameters.sizes(lab)[0]
    rankings = {name: parameters.ranking(lab, name, settings) for name in ("concept", "token")}
    lenses = {name: heads[:k] for name, heads in rankings.items()} | {"all-heads": lab.model.shape.all()}
    hits = dict.fromkeys(lenses, 0)
    report = Report(sets=top_sets(rankings, k), settings={"k": k, "seed": settings.seed})
    report.settings["data"] = lab.source(settings.data).corpus.source("text", "concepts")
    for index, context in enumerate(parameters.contexts, 1):
        read = {
            name: next(lens(lab, heads, context.prompt, [-1], _TOP)).readings[0].layers
            for name, heads in lenses.items()
        }
        meaning = {word.casefold() for word in context.meaning}
        for name, layers in read.items():
            hits[name] += any(word.text.strip().casefold() in meaning for found in layers for word in found)
        rows: list[list[Cell]] = [
            [layer, *(words(found[:_SHOWN]) for found in each)]
            for layer, each in enumerate(zip(*read.values(), strict=True))
        ]
        table = Table(
            f"“{context.prompt}”",
            ["layer", *(f"{name} lens" for name in lenses)],
            rows[:: -(-len(rows) // 17)],
        )
        report.blocks = [*report.blocks, table]
        report.findings = {
            f"{name.replace('-', '_')}_hits": Finding(f"Contexts whose meaning the {name} lens reads", n)
            for name, n in hits.items()
        }
        report.verdict = [_verdict(hits, index)]
        yield report.copy()


def _verdict(hits: dict[str, int], contexts: int) -> str:
    concept, token, everything = hits.values()
    counts = (
        f"A word for the meaning is among the concept lens's top {_TOP}, at some layer, in {concept} of {contexts} "
        f"contexts; for the token lens in {token}, and for all heads in {everything}."
    )
    if not concept:
        return f"{counts} The concept lens reads no meaning in this model."
    better = concept > max(token, everything)
    return f"{counts} The concept lens does {'better than both' if better else 'no better than the others'}."

"""The answers to questions about a set, as reports."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from headbench import verdicts
from headbench.analyses import Backups, Combinations, Methods, RandomSets, Search, Versus
from headbench.display.text import count, number, with_error
from headbench.heads import Head
from headbench.report import Block, Cell, Matrix, Plot, Report, Series, Table
from headbench.results import Estimate, Knockout
from headbench.verdicts import listed


def curve_plot(sizes: Sequence[int], curve: Sequence[Estimate], random: RandomSets | None, metric: str) -> Plot:
    series = [Series.of("this set", [0, *sizes], [Estimate(0, 0, 0), *curve])]
    if random:
        low, high = np.array([0, *random.low]), np.array([0, *random.high])
        middle, half = ((high + low) / 2).tolist(), ((high - low) / 2).tolist()
        series.append(Series("random sets, 5th to 95th percentile", [0, *random.sizes], middle, "band", half))
    return Plot("The damage as heads go out in the set's order", "heads out", f"effect on {metric}", series)


def on_random(result: RandomSets) -> str:
    if math.isnan(result.percentile) or result.n < result.settings["n"]:
        return ""
    beaten, total = sum(effect < result.joint.value for effect in result.effects), len(result.effects)
    if any(set(other) == set(result.heads) for other in result.sets):
        return "The set fills its layers, so there is no other set like it to compare with."
    matters = result.percentile >= 95 and result.joint.clear and result.joint.value > 0
    return (
        f"The set does more damage than {beaten} of {total} random sets from the same layers "
        f"(percentile {result.percentile:.0f}): "
        + ("it is these heads, not just their number." if matters else "as many other heads can do the same.")
    )


def random_report(result: RandomSets) -> Report:
    random = sorted(zip(result.effects, result.sets, strict=True), reverse=True)
    rows = [("this set", result.joint.value), *((" ".join(heads), effect) for effect, heads in random)]
    metric = result.settings["metric"]
    return Report.of(
        result,
        verdict=[on_random(result)],
        blocks=[
            curve_plot(result.sizes, result.curve, result, metric),
            Table("Each set, all out together", ["heads", f"effect on {metric}"], rows, bars=1, signed=True),
        ],
    )


def combinations_report(result: Combinations) -> Report:
    heads = [Head.parse(head) for head in result.heads]
    columns = {
        "Shapley share": list(result.shapley.values()),
        "alone": list(result.alone.values()),
        "left in, others out": list(result.left_in.values()),
        "with those above": result.curve,
    }
    known = {name: values for name, values in columns.items() if values}
    rows = list(zip(heads, *known.values(), strict=True))
    blocks: list[Block] = [Table("Each head's part", ["head", *known], rows, bars=1, signed=True)] if known else []
    if result.curve:
        blocks.append(curve_plot(range(1, len(heads) + 1), result.curve, result.random, result.settings["metric"]))
    verdict = [f"Together: {with_error(result.joint, signed=True)} on {result.settings['metric']}."]
    if result.shapley and result.joint.clear and all(s.n == result.settings["n"] for s in result.shapley.values()):
        head, share = max(result.shapley.items(), key=lambda item: item[1].value / result.joint.value)
        verdict.append(f"The largest Shapley share is {head}'s, {share.value / result.joint.value:.0%}.")
    if result.pairs is not None and np.isfinite(result.pairs).any():
        title = "What each pair adds to its two single effects"
        blocks.append(Matrix(title, heads, heads, result.pairs, result.pairs_stderr))
        i, j = divmod(int(np.nanargmax(result.pairs)), len(heads))
        if result.pairs_stderr is not None and result.pairs[i, j] > 2 * np.nan_to_num(result.pairs_stderr[i, j]):
            verdict.append(f"{heads[i]} and {heads[j]} cover for each other most ({result.pairs[i, j]:+.3g}).")
    how = f"sampled over {result.shapley_orders} orders" if result.shapley_orders else "exact"
    notes = [f"The Shapley shares are {how}, and sum to the joint effect."] if result.shapley else []
    return Report.of(
        result,
        verdict=[" ".join(verdict), on_random(result.random) if result.random else ""],
        blocks=blocks,
        notes=notes,
    )


def versus_report(result: Versus, names: Sequence[str] = ("first", "second")) -> Report:
    def side(knockout: Knockout) -> list[tuple[Cell, Cell]]:
        singles = [(Head.parse(head), effect.estimate) for head, effect in knockout.single.items()]
        return [("together", knockout.joint.estimate), ("sum of singles", knockout.summed), *singles]

    rows = [(*a, *b) for a, b in zip_longest(side(result.first), side(result.second), fillvalue=(None, None))]
    gap, shared = result.difference, len(set(result.first.heads) & set(result.second.heads))
    more = f"{names[gap.value < 0]!r} does more damage, by {with_error(Estimate(abs(gap.value), gap.stderr, gap.n))}."
    verdict = (
        f"{more if gap.clear else 'Neither set does clearly more damage.'} They share {count(shared, 'head')}, "
        f"and with both out the effect is {with_error(result.both, signed=True)}."
    )
    effect = f"effect on {result.settings['metric']}"
    table = Table("", [names[0], effect, names[1], effect], rows, signed=True)
    return Report.of(result, verdict=[verdict] * bool(gap.n), blocks=[table])


def methods_tables(result: Methods, *, singles: bool = True) -> list[Block]:
    several = singles and len(result.heads) > 1
    columns = ["method", f"effect on {result.settings['metric']}", *["sum of singles"] * several]
    rows = [(name, k.joint.estimate, k.summed)[: len(columns)] for name, k in result.methods.items()]
    subject = "The set" if len(result.heads) > 1 else f"Head {result.heads[0]}"
    blocks: list[Block] = [Table(f"{subject} under each method", columns, rows, bars=1, signed=True)]
    if several:
        alone: list[list[Cell]] = [
            [Head.parse(head), *(k.single[head].estimate for k in result.methods.values())] for head in result.heads
        ]
        blocks.append(Table("Each head alone", ["head", *result.methods], alone, signed=True))
    return blocks


def methods_report(result: Methods) -> Report:
    notes = [f"Left out: {reason}." for reason in result.inapplicable.values()]
    return Report.of(result, verdict=[verdicts.on_methods(result) or ""], blocks=methods_tables(result), notes=notes)


def backups_report(result: Backups, top: int | None = None) -> Report:
    rows: list[list[Cell]] = [
        [rank, Head.parse(b.head), Estimate(b.score, b.stderr, result.n), b.given]
        for rank, b in enumerate(result.ranking[:top], 1)
    ]
    columns = ["rank", "head", "backup score", f"effect on {result.settings['metric']}, given the set"]
    best = [b.head for b in result.ranking[:8] if Estimate(b.score, b.stderr, result.n).clear and b.score > 0]
    verdict = f"With the set out, {listed(best)} gain most sway." if best else "No head clearly takes over."
    return Report.of(
        result,
        verdict=[f"{verdict} ({count(result.n, 'prompt')})"],
        blocks=[Table("", columns, rows, bars=2, signed=True)],
        sets={"backups": [Head.parse(head) for head in best]} if best else {},
    )


def search_report(result: Search) -> Report:
    aim = f"{result.share:.0%} of the set's damage of {number(result.joint.value)}"
    if not result.joint.value > 0:
        verdict = "The set does no damage, so there is nothing to search for."
    elif result.reached:
        verdict = f"{count(len(result.found), 'head')} of {result.candidates} reach {aim}: {listed(result.found)}."
    else:
        verdict = f"All the candidates together fall short of {aim}." if result.finished else f"Searching for {aim}…"
    rows: list[list[Cell]] = [
        [index, Head.parse(step.head), step.effect, f"{step.share:.0%}"] for index, step in enumerate(result.steps, 1)
    ]
    return Report.of(
        result,
        verdict=[verdict],
        blocks=[Table("", ["step", "adds", "effect so far", "share"], rows, bars=2, signed=True)],
        notes=["The heads are chosen on the prompts that measure them; confirm the set with another seed."],
        sets={"greedy": [Head.parse(head) for head in result.found]} if result.found else {},
    )

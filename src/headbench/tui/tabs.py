"""The tabs of the results pane: the job that fills each, and how its result is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headbench.catalogue import LENS_SHARE
from headbench.display import set_views, token_views
from headbench.display.views import knockout_report
from headbench.report import Report
from headbench.results import Knockout
from headbench.tui.desk import Desk
from headbench.worker.messages import Call

NO_HEADS = "No heads are out. Press t for the top of the grid, or space on a head."
_WINDOW = 32  # tokens fetched at once, so that moving among them asks nothing of the model
_MOST_WEIGHTS = 2_000_000

Wanted = Call | str  # a job, or what the user must do first


@dataclass(frozen=True)
class Tab:
    key: str
    about: str
    call: Callable[[Desk], Wanted]
    view: Callable[[Any, Desk], Report]
    enter: tuple[str, str] | None = None
    """The action that enter runs in this tab, and a word for it."""
    by_token: bool = False
    """Whether it follows the cursors, on the prompt and on the grid."""


def _on_set(method: str, extra: Callable[[Desk], dict[str, Any]] = lambda desk: {}) -> Callable[[Desk], Wanted]:
    def call(desk: Desk) -> Wanted:
        heads = desk.session.heads
        return Call(method, (heads,), extra(desk) | desk.task_options) if heads else NO_HEADS

    return call


def _compare_view(result: Knockout, desk: Desk) -> Report:
    report = knockout_report(result)
    report.verdict += [NO_HEADS] * (not result.heads)
    return report


def _versus(desk: Desk) -> Wanted:
    if desk.rival is None:
        return "This needs a second set with heads out. Press a to add one."
    return _on_set("versus", lambda _: {"other": desk.session.knockouts[str(desk.rival)]})(desk)


def _window(desk: Desk, size: int) -> list[int]:
    """The positions around the token cursor, counted from the end."""
    start = desk.tokens_back // size * size
    return [-1 - back for back in range(start, min(start + size, max(desk.prompt_length, 1)))]


def _attention(desk: Desk) -> Wanted:
    per_token = len(desk.shape.all()) * max(desk.prompt_length, 1)
    tokens = _window(desk, min(_WINDOW, max(1, _MOST_WEIGHTS // per_token)))
    return Call(
        "attention",
        (),
        {"heads": desk.session.heads, "tokens": tokens, "weighted": desk.weighted, **desk.session.options},
    )


def _lens(desk: Desk) -> Wanted:
    heads, lens = desk.session.heads, desk.lens
    if lens in ("concept", "token"):
        if lens not in desk.scores:
            return f"The {lens} lens waits for the first {lens} scores. Enter changes the lens."
        heads, lens = (
            sorted(desk.scores[lens].ranking()[: desk.shape.share(LENS_SHARE)]),
            "set",
        )
    elif lens == "set" and not heads:
        return f"{NO_HEADS} Enter, in this pane, changes the lens."
    return Call(
        "lens",
        (desk.session.prompt,),
        {"heads": heads * (lens == "set"), "lens": lens, "tokens": _window(desk, _WINDOW)},
    )


def _position(desk: Desk, positions: list[int], length: int) -> int:
    """The token under the cursor, or the nearest one that a stale or partial result has."""
    return min(positions, key=lambda position: abs(position - (length - 1 - desk.tokens_back)))


def _patch(desk: Desk) -> Wanted:
    session = desk.session
    if not session.source_prompt:
        return "Press E to write a source prompt. The set's outputs at its last token are patched into the prompt's."
    if not session.heads:
        return NO_HEADS
    return Call("patch", (session.prompt,), {"source": session.source_prompt, "heads": session.heads, **desk.sampling})


TABS = {
    "Compare": Tab(
        "=",
        "each head alone against all together",
        lambda desk: Call("knockout", (desk.session.heads,), desk.task_options),
        _compare_view,
    ),
    "Combos": Tab(
        "C",
        "alone, left in, in order, pairs, Shapley shares",
        _on_set("combinations"),
        lambda result, _: set_views.combinations_report(result),
    ),
    "Methods": Tab(
        "M",
        "the set under all five methods",
        _on_set("methods"),
        lambda result, _: set_views.methods_report(result),
    ),
    "Random": Tab(
        "R",
        "the set against random sets",
        _on_set("random"),
        lambda result, _: set_views.random_report(result),
    ),
    "Backups": Tab(
        "B",
        "the heads that take over",
        _on_set("backups"),
        lambda result, _: set_views.backups_report(result),
        ("show_score('backup')", "colour the grid"),
    ),
    "Greedy": Tab(
        "G",
        "a small set that does most of the damage",
        _on_set("search", lambda desk: {"share": desk.share, "among": desk.among}),
        lambda result, _: set_views.search_report(result),
        ("search_options", "share, candidates"),
    ),
    "Versus": Tab(
        "V",
        "this set beside another",
        _versus,
        lambda result, desk: set_views.versus_report(result, [desk.session.active, desk.rival or "the other"]),
        ("pick_rival", "other set"),
    ),
    "Attention": Tab(
        "A",
        "where the head under the cursor looks",
        _attention,
        lambda r, desk: token_views.attention_report(r, desk.cursor, _position(desk, r.positions, len(r.tokens))),
        ("weighted", "plain/weighted"),
        by_token=True,
    ),
    "Lens": Tab(
        "L",
        "a token's top words at each layer",
        _lens,
        lambda r, desk: token_views.lens_report(
            r, _position(desk, [x.position for x in r.readings], len(r.tokens)), desk.lens
        ),
        ("cycle_lens", "next lens"),
        by_token=True,
    ),
    "Patch": Tab(
        "P",
        "the set's outputs from another prompt",
        _patch,
        lambda result, _: token_views.patch_report(result),
        ("source_prompt", "edit the source"),
    ),
    "Report": Tab(
        "0",
        "the latest preset's report",
        lambda desk: desk.preset or "Press p to run a preset.",
        lambda report, _: report,
    ),
}

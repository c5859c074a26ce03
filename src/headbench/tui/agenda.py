"""Which jobs the current state calls for, and in what order of urgency."""

from enum import IntEnum, auto

from headbench.results import Score
from headbench.session import ROUTES
from headbench.settings import FULL_SAMPLE
from headbench.tui.desk import Desk
from headbench.tui.slots import Slots
from headbench.tui.tabs import TABS
from headbench.worker.messages import Call

BACKGROUND = ("induction", "token", "concept", "effect")  # measured whether they are shown or not
_QUICK = ("induction", "token", "concept")
_ROUGH_SAMPLE = 64


class Urgency(IntEnum):
    TOKENS = auto()
    FIRST_COLOURS = auto()
    GENERATION = auto()
    TAB = auto()
    PRESET = auto()
    FIRST_LOOK = auto()
    ROUGH = auto()
    REFINEMENT = auto()


def shown_scores(desk: Desk) -> tuple[str, ...]:
    return ("token", "concept") if desk.session.score == ROUTES else (desk.session.score,)


def known_scores(desk: Desk, slots: Slots) -> dict[str, Score]:
    """The scores that fit the current settings, those on show first."""
    names = dict.fromkeys([*shown_scores(desk), *BACKGROUND])
    return {name: score for name in names if (score := slots[name].current) is not None}


def request(desk: Desk, slots: Slots, *, background: bool = True) -> None:
    session, shown = desk.session, shown_scores(desk)
    sampling = session.generation
    slots.want("tokens", Call("tokenize", (session.prompt,)), Urgency.TOKENS)
    generation = {
        "max_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "sampling_seed": sampling.seed,
    }
    call = Call("generate", (), {"heads": session.heads, **generation, **session.options})
    slots.want("generation", call, Urgency.GENERATION)

    for name, tab in TABS.items():
        wanted = tab.call(desk)
        if name == "Report":
            slots.want(name, slots[name].call, Urgency.PRESET)
        else:
            slots.want(
                name, wanted if isinstance(wanted, Call) else None, Urgency.TAB if name == desk.tab else None
            )

    for name in BACKGROUND:
        if name == "effect":
            call = Call("score", (name,), desk.task_options)
        else:
            call = Call("score", (name,), {"n": FULL_SAMPLE, "seed": session.seed, "data": session.data})
        done = slots[name].current.n if slots[name].current and slots[name].call == call else 0
        urgency = _urgency(name, done, name in shown)
        slots.want(name, call, urgency if background or name in shown else None)


def _urgency(name: str, done: int, shown: bool) -> Urgency:
    if not done and name in _QUICK:
        return Urgency.FIRST_COLOURS if shown else Urgency.FIRST_LOOK
    if name not in _QUICK:
        return Urgency.FIRST_LOOK if shown else Urgency.REFINEMENT
    return Urgency.ROUGH if done < _ROUGH_SAMPLE else Urgency.REFINEMENT

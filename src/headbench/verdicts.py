"""Sentences about a knockout that follow from its numbers."""

import math
from collections.abc import Mapping, Sequence

from headbench.analyses import Methods
from headbench.results import Estimate, Knockout

_SPECIFIC = 0.2  # the share of the task's damage that may also show on ordinary text


def on_redundancy(result: Knockout) -> str | None:
    """How the joint effect compares with the sum of the singles, once both are known."""
    joint, summed, gap = result.joint.estimate, result.summed, result.interaction
    if not result.heads or math.isnan(joint.value) or gap.n < result.settings["n"]:
        return None
    subject = "Knocking out this head" if len(result.heads) == 1 else "Knocking these heads out together"
    if not joint.clear:
        return f"{subject} has no clear effect."
    if joint.value < 0:
        return f"{subject} helps on this task."
    if len(result.heads) == 1:
        return f"{subject} hurts on this task."
    if not gap.clear or abs(gap.value) < 0.2 * joint.value:
        return "Together they do about the sum of the singles: these heads act independently."
    if gap.value < 0:
        return "Together they do less than the sum of the singles: their effects overlap."
    if not summed.clear or summed.value < 0:
        return "Only together do they hurt: these heads back each other up."
    return f"Together they do {joint.value / summed.value:.1f}× the sum: these heads back each other up."


def is_specific(on_task: Estimate, on_text: Estimate) -> bool:
    return on_task.value > 0 and on_text.value < _SPECIFIC * on_task.value


def on_specificity(result: Knockout) -> str | None:
    """Whether ordinary text escapes the damage. Only losses can be compared with the control's."""
    control, joint = result.control, result.joint.estimate
    if control is None or control.joint.n < control.settings["n"] or result.settings["metric"] != "loss":
        return None
    if not joint.clear or joint.value < 0:
        return None
    if is_specific(joint, control.joint.estimate):
        return "Ordinary text is largely spared, so the damage is specific."
    return "Ordinary text suffers too, so the damage is not specific to this task."


def hurts_under(effects: Mapping[str, Estimate]) -> list[str]:
    """The methods under which there is clear damage, of at least a tenth of the most under any."""
    largest = max((effect.value for effect in effects.values() if effect.n), default=0)
    return [name for name, effect in effects.items() if effect.clear and effect.value >= max(0, largest / 10)]


def on_methods(result: Methods) -> str | None:
    hurts, others = result.hurts_under, [name for name in result.methods if name not in result.hurts_under]
    everywhere = "all five" if len(result.methods) == 5 else f"the {len(result.methods)} that apply"
    if result.agree is None:
        return None
    if result.agree:
        return (
            f"The methods agree: the damage holds under {everywhere}."
            if hurts
            else "The methods agree: none shows clear damage."
        )
    where = f"pooled means only ({listed(hurts)})" if set(hurts) <= {"mean", "task-mean"} else listed(hurts)
    return f"The methods disagree: the damage appears under {where}, and not under {listed(others, 'or')}."


def listed(words: Sequence[object], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(map(str, words[:-1])), *map(str, words[-1:])]))

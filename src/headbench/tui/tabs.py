"""The tabs of the results pane: the job that fills each, and how its result is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headbench.display.views import knockout_report
from headbench.report import Report
from headbench.tui.desk import Desk
from headbench.worker.messages import Call

NO_HEADS = "No heads are out. Press t for the top of the grid, or space on a head."


@dataclass(frozen=True)
class Tab:
    key: str
    about: str
    call: Callable[[Desk], Call | str]
    """The job, or what the user must do first."""
    view: Callable[[Any], Report] = lambda report: report


def _compare_view(result: Any) -> Report:
    report = knockout_report(result)
    report.verdict += [NO_HEADS] * (not result.heads)
    return report


TABS = {
    "Compare": Tab(
        "=",
        "each head alone against all together",
        lambda desk: Call("knockout", (desk.session.heads,), desk.task_options),
        _compare_view,
    ),
    "Report": Tab("0", "the latest preset's report", lambda desk: "Press p to run a preset."),
}

"""Taking results away from the screen."""

from collections.abc import Callable
from pathlib import Path

from headbench import export
from headbench.catalogue import LIBRARIES
from headbench.display.generation import generation_report
from headbench.display.views import score_report
from headbench.errors import HeadbenchError
from headbench.files import check_writable
from headbench.report import Report
from headbench.results import Result
from headbench.tui.agenda import Urgency
from headbench.tui.dialogs import Choice, Dialog, Form
from headbench.tui.file_actions import FileActions, typed_path
from headbench.tui.tabs import NO_HEADS, TABS
from headbench.worker.messages import Call

SNIPPET = "snippet"


class ExportActions(FileActions):
    _script = Path()

    def action_export(self) -> None:
        desk = self.desk
        tab = desk.tab
        options: dict[str, Callable[[], object]] = {
            f"Results: the {tab} tab": lambda: self._ask(tab, lambda result: TABS[tab].view(result, desk), "md"),
            **{
                f"Grid: the {name} score": lambda name=name: self._ask(name, score_report, "csv") for name in desk.shown
            },
            "Continuations: the generation": lambda: self._ask("generation", generation_report, "md"),
            "TransformerLens script for this set": lambda: self._ask_script(LIBRARIES[0]),
            "nnsight script for this set": lambda: self._ask_script(LIBRARIES[1]),
            "Session with its scores, for a colleague": self._save_with_scores,
        }
        self.push_screen(Choice("Export", options))

    def _ask(self, name: str, view: Callable[..., Report], suffix: str) -> None:
        def result() -> Result:
            found: Result | None = self.desk.scores.get(name) or self.slots[name].current
            if found is None or self.slots[name].error or not found.model:
                raise HeadbenchError(f"there is no up-to-date result for {name} yet")
            return found

        def accept(file: str, figures: str) -> Dialog | None:
            latest = result()
            report = view(latest)
            if name not in self.desk.scores and not self.slots[name].finished:
                report = report.copy(settings=report.settings | {"state": "unfinished"})
            return self._write(export.prepare(typed_path(file), latest.to_json(), [report], figures))

        result()
        text = "End the name with .csv or .json for tables, .md for a report, or .png or .svg for figures."
        self.push_screen(
            Form("Export", {"file": f"{name.lower()}.{suffix}", "a report's figures": "png"}, accept, text)
        )

    def _write(self, files: export.Files) -> Dialog | None:
        def write() -> None:
            export.write(files)
            self.say(f"Wrote {', '.join(map(str, files))}")

        if existing := [str(path) for path in files if path.exists()]:
            return Choice(
                "Overwrite?",
                {"Cancel": lambda: None, "Overwrite": write},
                f"Already there: {', '.join(existing)}",
            )
        write()
        return None

    def _ask_script(self, library: str) -> None:
        def accept(file: str) -> None:
            check_writable(path := typed_path(file))
            self._script = path
            self.slots.forget(SNIPPET)
            self.slots.want(
                SNIPPET,
                Call("snippet", (self.desk.session.heads, library), self.desk.task_options),
                Urgency.GLANCE,
            )

        if not self.desk.session.heads or not self.ready:
            raise HeadbenchError(NO_HEADS if self.ready else "the model is not loaded yet")
        self.push_screen(Form("Export a script", {"file": "knockout.py"}, accept))

    def snippet_answered(self) -> None:
        slot = self.slots[SNIPPET]
        if slot.error:
            raise HeadbenchError(slot.error)
        if slot.finished and (question := self._write({self._script: slot.result.code.encode()})):
            self.push_screen(question)

    def _save_with_scores(self) -> None:
        if not self.ready or not self.desk.scores:
            raise HeadbenchError("there are no scores to carry yet")
        self.change(self.desk.session.carrying(self.desk.scores))
        self.action_save_as()

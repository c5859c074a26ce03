"""Actions that change how things are measured, and the session's own texts."""

from collections.abc import Callable
from functools import partial

from textual.app import ComposeResult
from textual.widgets import TextArea

from headbench.catalogue import METHODS, METRICS, POSITIONS, TASKS
from headbench.documents import validate
from headbench.own_task import OwnTask
from headbench.settings import Sampling
from headbench.tui.core import Core
from headbench.tui.dialogs import Choice, Dialog, Form
from headbench.tui.file_actions import typed_path
from headbench.tui.prompt import Editor
from headbench.tui.set_actions import after


class Writing(Dialog):
    """Edits one of the session's texts as the user types."""

    def __init__(self, title: str, bench: Core, field: str) -> None:
        super().__init__(title, "esc close")
        self._bench = bench
        self._field = field

    def body(self) -> ComposeResult:
        yield Editor(getattr(self._bench.desk.session, self._field))

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        bench = self._bench
        bench.attempt(lambda: bench.change(bench.desk.session.edit(**{self._field: event.text_area.text})))


class SettingActions(Core):
    def edit(self, **changes: object) -> None:
        self.change(self.desk.session.edit(**changes))

    def action_cycle_method(self) -> None:
        self.edit(method=after(self.desk.session.method, METHODS))

    def action_cycle_positions(self) -> None:
        self.edit(positions=after(self.desk.session.positions, POSITIONS))

    def action_pick_metric(self) -> None:
        choices = dict[str | None, str]([(None, "the task's own"), *METRICS.items()])
        options = {
            f"{name or 'default':<13}{about}": lambda name=name: self.edit(metric=name)
            for name, about in choices.items()
        }
        self.push_screen(Choice("Metric", options, start=list(choices).index(self.desk.session.metric)))

    def action_pick_task(self) -> None:
        def take(task: str | OwnTask) -> None:
            if isinstance(task, OwnTask):
                self.desk.own_task = task
            self.edit(task=task, metric=None)

        current = self.desk.session.task
        if isinstance(current, OwnTask):
            self.desk.own_task = current  # a session's rows must not be lost by a look at another task
        text = "Rows of prompt and answer, and perhaps wrong, reference and glued: JSON Lines, JSON, CSV, TSV or YAML."
        ask = Form("Your own task", {"file": ""}, lambda file: take(OwnTask.read(typed_path(file))), text)
        options: dict[str, Callable[[], object]] = {
            f"{'load…':<11}a file of your own rows": lambda: self.push_screen(ask)
        }
        if own := self.desk.own_task:
            options[f"{'your own':<11}{own.name}, {len(own.rows):,} rows"] = lambda: take(own)
        start = len(options) + list(TASKS).index(current) if isinstance(current, str) else 1
        options |= {f"{name:<11}{about}": partial(take, name) for name, about in TASKS.items()}
        self.push_screen(Choice("Task", options, start=start))

    def action_options(self) -> None:
        names = ("n", "seed", "data", "word_length")

        def accept(*values: str) -> None:
            self.edit(**{name: value.strip() or None for name, value in zip(names, values, strict=True)})

        text = (
            "n is the task's number of prompts. The data is builtin, paper or a folder. The word length, in "
            "tokens, is for vocabulary lists. A blank takes the default."
        )
        self.push_screen(Form("Settings", {name: getattr(self.desk.session, name) for name in names}, accept, text))

    def action_sampling(self) -> None:
        current = self.desk.session.generation.model_dump()

        def accept(*values: str) -> None:
            given = {name: value.strip() or None for name, value in zip(current, values, strict=True)}
            self.edit(generation=validate(Sampling, given))

        self.push_screen(Form("Generation", current, accept, "A temperature of 0 is greedy."))

    def action_boundaries(self) -> None:
        self.desk.boundaries = not self.desk.boundaries
        self.draw()

    def action_notes(self) -> None:
        self.push_screen(Writing("Notes", self, "notes"))

    def action_source_prompt(self) -> None:
        self.push_screen(Writing("Source prompt, for patching", self, "source_prompt"))

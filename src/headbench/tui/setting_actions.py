"""Actions that change how things are measured, and what the results pane shows."""

from textual.app import ComposeResult
from textual.widgets import TextArea

from headbench.documents import validate
from headbench.presets import preset_names, read_preset
from headbench.report import Report
from headbench.settings import METHODS, TASKS, Options, Sampling
from headbench.tui.agenda import Urgency
from headbench.tui.core import Core
from headbench.tui.dialogs import Choice, Dialog, Form
from headbench.tui.prompt import Editor
from headbench.tui.set_actions import after
from headbench.tui.tabs import TABS
from headbench.worker.messages import Call


class Notes(Dialog):
    def __init__(self, bench: Core) -> None:
        super().__init__("Notes", "esc close")
        self._bench = bench

    def body(self) -> ComposeResult:
        editor = Editor(
            self._bench.desk.session.notes, soft_wrap=True, compact=True, highlight_cursor_line=False
        )
        editor.cursor_blink = False
        yield editor

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        bench = self._bench
        bench.attempt(lambda: bench.change(bench.desk.session.edit(notes=event.text_area.text)))


class SettingActions(Core):
    _preset_options: Options = {}

    def edit(self, **changes: object) -> None:
        self.change(self.desk.session.edit(**changes))

    def action_cycle_method(self) -> None:
        self.edit(method=after(self.desk.session.method, METHODS))

    def action_pick_task(self) -> None:
        options = {
            f"{name:<11}{about}": lambda name=name: self.edit(task=name) for name, about in TASKS.items()
        }
        self.push_screen(Choice("Task", options, start=list(TASKS).index(self.desk.session.task)))

    def action_options(self) -> None:
        names = ("n", "seed", "data")

        def accept(*values: str) -> None:
            self.edit(**{name: value.strip() or None for name, value in zip(names, values, strict=True)})

        text = "n is the task's number of prompts. A blank takes the default."
        self.push_screen(
            Form("Settings", {name: getattr(self.desk.session, name) for name in names}, accept, text)
        )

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
        self.push_screen(Notes(self))

    def action_tab(self, name: str) -> None:
        self.desk.tab = name
        if not self.results.display:
            self.go_to("results")
        self.follow()

    def action_cycle_tab(self, step: int) -> None:
        self.action_tab(after(self.desk.tab, TABS, step))

    def action_stop(self) -> None:
        slot = self.slots[self.desk.tab]
        if slot.job is not None:
            self.slots.stop(self.desk.tab)
        else:
            slot.stopped = False
        self.follow()

    def action_presets(self) -> None:
        names = preset_names()
        options = {
            f"{name:<{max(map(len, names)) + 2}}{read_preset(name)[0].title}": lambda name=name: (
                self.run_preset(name)
            )
            for name in names
        }
        ask = Form("Run a preset", {"file": ""}, self.run_preset)
        self.push_screen(Choice("Run a preset", {**options, "a preset file…": lambda: self.push_screen(ask)}))

    def run_preset(self, name: str, given: Options | None = None) -> None:
        preset, _ = read_preset(name)
        self._preset_options = preset.over(self.desk.session.options, given or {})
        self.slots.forget("Report")
        self.slots.want("Report", Call("run", (name,), dict(self._preset_options)), Urgency.PRESET)
        self.go_to("results")
        self.action_tab("Report")

    def take_preset_sets(self, report: Report) -> None:
        """Add a finished preset's sets beside the user's own, and take its task and method."""
        session, names = self.desk.session, []
        for name, heads in report.sets.items():
            free, copy = name, 1
            while session.sets.get(free, heads) != heads:
                free, copy = f"{name} ({copy + 1})", copy + 1
            session = session.with_set(heads, name=free)
            names.append(free)
        if names:
            settings = {
                key: value for key, value in self._preset_options.items() if key in ("task", "method")
            }
            self.change(session.edit(active=names[0], **settings))
            self.say(f"Loaded the preset's sets ({', '.join(names)}); [ and ] switch between them.")

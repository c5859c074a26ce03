"""The loop at the centre: a change of state asks for jobs, and their answers redraw the panes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich.segment import Segment
from textual.app import ComposeResult
from textual.color import Color
from textual.containers import Container
from textual.dom import DOMNode
from textual.filter import LineFilter
from textual.message import Message

from headbench.display.text import GLYPHS, visible
from headbench.errors import HeadbenchError
from headbench.heads import Head, Shape
from headbench.model_names import same_model
from headbench.session import Session
from headbench.tui import agenda
from headbench.tui.bars import HintBar, StatusBar
from headbench.tui.desk import Desk
from headbench.tui.generation import GenerationPane
from headbench.tui.grid import HeadGrid
from headbench.tui.knockouts import KnockoutList
from headbench.tui.layout import PANES, Arrangement, arrange
from headbench.tui.pane import Part
from headbench.tui.prompt import Editor, PromptPane
from headbench.tui.results import ResultsPane
from headbench.tui.slots import MODEL, Slots
from headbench.tui.typeahead import TypeAhead
from headbench.worker.client import Worker


class _NoControlCodes(LineFilter):
    """The last guard: whatever a widget draws, no control code in it reaches the terminal."""

    _table = dict.fromkeys(GLYPHS)

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [s if s.text.isprintable() else s._replace(text=s.text.translate(self._table)) for s in segments]


class Answered(Message):
    """The worker has events to collect."""


class Core(TypeAhead):
    _guard = _NoControlCodes()

    def __init__(self, worker: Worker, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.slots = Slots(worker)
        self.ready = False
        """Whether the model is loaded, and the session known to be meant for it."""
        self.blocked: str | None = None
        """Why the session cannot be used with the model that is loaded."""
        self.focus_name = "grid"
        self.zoomed = False
        self.results = ResultsPane(id="results")
        panes = [
            HeadGrid(id="grid"),
            KnockoutList(id="knockouts"),
            PromptPane(id="prompt"),
            GenerationPane(id="generation"),
        ]
        self.panes: dict[str, Part] = dict(zip(PANES, [*panes, self.results], strict=True))
        self._status, self._hints = StatusBar(), HintBar()
        self._table = Container(*self.panes.values(), id="panes")
        self._arrangement: Arrangement | None = None

    def compose(self) -> ComposeResult:
        yield self._status
        yield self._table
        yield self._hints

    def on_mount(self) -> None:
        self.animation_level = "none"
        self.theme_changed_signal.subscribe(self, lambda _: self.draw())
        self.panes["grid"].focus()
        self._listen()
        self.follow()

    def on_unmount(self) -> None:
        self.slots.worker.close()

    def restart(self, worker: Worker) -> None:
        """Carry on with another process, and so perhaps another model."""
        self.slots.worker.close()
        self.slots, self.ready, self.blocked, self.desk.info = Slots(worker), False, None, None
        self.desk.preset = self.desk.among = None
        self.desk.cursor = Head(0, 0)
        self._listen()
        self.follow()

    def _listen(self) -> None:
        self.slots.worker.listen(lambda: self.post_message(Answered()))

    # State

    def change(self, session: Session) -> None:
        self.desk.change(session)
        self.follow()

    def move_to(self, head: Head) -> None:
        self.desk.cursor = head
        self.follow(["grid", "results"])

    def follow(self, panes: Iterable[str] = PANES) -> None:
        """Ask for the jobs that the state now calls for, and redraw."""
        desk, slots = self.desk, self.slots
        running = self.ready and not slots[MODEL].error
        if running:
            agenda.request_scores(desk, slots)
        desk.scores = agenda.known_scores(desk, slots)
        if not self.ready and (desk.info or not same_model(desk.session.model, slots.worker.spec.model)):
            desk.scores = {}  # what the session carries is another model's
        if tokens := slots["tokens"].current:
            desk.prompt_length = len(tokens.tokens)
            desk.tokens_back = min(desk.tokens_back, desk.prompt_length - 1)
        if running:
            agenda.request_the_rest(desk, slots)
        self.changed()
        self.draw(panes)

    def changed(self) -> None:
        """React to what may be a change in the session."""

    def on_answered(self) -> None:
        changed = {name for event in self.slots.worker.collect() if (name := self.slots.absorb(event))}
        for name in changed:
            self.attempt(lambda name=name: self.answered(name))  # type: ignore[misc]
        if not changed:
            self.draw([] if self.desk.info else ["grid"])
        elif changed <= {"generation"}:
            self.draw(changed)
        else:
            self.follow()

    def answered(self, name: str) -> None:
        """React to news of one job."""

    # Errors

    def complain(self, error: object) -> None:
        self.notify(visible(str(error)), severity="error", markup=False, timeout=6)

    def say(self, news: str) -> None:
        self.notify(visible(news), markup=False, timeout=4)

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except HeadbenchError as error:
            self.complain(error)

    async def run_action(
        self,
        action: Any,
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        try:
            return await super().run_action(action, default_namespace, namespaces)
        except HeadbenchError as error:
            self.complain(error)
            return True

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._guard]

    # Drawing

    def draw(self, panes: Iterable[str] = PANES) -> None:
        if not self.is_running or not self.panes["prompt"].children:
            return
        self._arrange()
        for part in (self._status, self._hints, *(self.panes[name] for name in panes)):
            part.draw()

    def go_to(self, name: str) -> None:
        self.focus_name = name
        self._arrange()
        self.panes[name].screen.set_focus(self.panes[name].query_one(Editor) if name == "prompt" else self.panes[name])

    def on_descendant_focus(self) -> None:
        focused = self._table.screen.focused
        if name := next((n for n, pane in self.panes.items() if focused and pane in focused.ancestors_with_self), None):
            self.focus_name = name
        self._hints.draw()

    def on_resize(self) -> None:
        self.call_later(self.draw)

    def _arrange(self) -> None:
        desk, (width, height) = self.desk, self.size
        each = max(20, self.panes["prompt"].content_size.width - 1)
        prompt_lines = sum(len(line) // each + 1 for line in desk.session.prompt[:2000].split("\n"))
        arrangement = arrange(
            width,
            height - 2,
            desk.known_shape or desk.session.shape or Shape(12, 12),
            self.focus_name,
            zoom=self.zoomed,
            prompt_lines=prompt_lines * 2 + 1 if desk.boundaries else prompt_lines,
        )
        if arrangement == self._arrangement:
            return
        self._arrangement, styles = arrangement, self._table.styles
        styles.grid_size_columns, styles.grid_size_rows = (
            len(arrangement.columns.split()),
            len(arrangement.rows.split()),
        )
        styles.grid_columns, styles.grid_rows = arrangement.columns, arrangement.rows
        for name, pane in self.panes.items():
            pane.display = name in arrangement.spans
            pane.styles.column_span, pane.styles.row_span = arrangement.spans.get(name, (1, 1))

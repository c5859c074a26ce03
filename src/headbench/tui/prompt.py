"""Pane 3: the prompt editor, and its token boundaries."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import TextArea

from headbench.display.text import GLYPHS, count, quoted
from headbench.errors import HeadbenchError
from headbench.tui.pane import Pane, Part, dimmed

_EDITOR_GLYPHS = {code: glyph for code, glyph in GLYPHS.items() if code != ord("\t")}


class Editor(TextArea):
    hints = "esc leave the editor  ^t token boundaries  ^z undo typing  ^s save"

    def __init__(self, text: str = "") -> None:
        super().__init__(text, soft_wrap=True, highlight_cursor_line=False, compact=True)
        self.cursor_blink = False  # an idle bench sends nothing

    def get_line(self, line_index: int) -> Text:
        line = self.document.get_line(line_index)
        return Text(line.translate(_EDITOR_GLYPHS), end="", no_wrap=True)


class Boundaries(Pane):
    """The prompt's last tokens, with a bar after each."""

    def lines(self, width: int, height: int) -> Iterator[Text]:
        slot = self.slots["tokens"]
        if slot.result is None or slot.error:
            return
        lines = [Text()]
        for piece in map(quoted, slot.result.pieces[1:][-width * height :]):
            if lines[-1].plain and lines[-1].cell_len + cell_len(piece) >= width:
                lines.append(Text())
            lines[-1].append(piece).append("│", "bold #0087d7")
        yield from dimmed(lines[-height:]) if slot.stale else lines[-height:]


class PromptPane(Part):
    _shown = ""  # the session's prompt, as the editor last had it

    def compose(self) -> ComposeResult:
        yield Editor()
        yield Boundaries()

    def draw(self) -> None:
        prompt, slot = self.desk.session.prompt, self.slots["tokens"]
        if prompt != self._shown:
            self._shown = prompt
            with (editor := self.query_one(Editor)).prevent(TextArea.Changed):
                editor.load_text(prompt)
        tokens = slot.current and f" · {count(len(slot.current.tokens), 'token')} with BOS"
        self.entitle(f"3 Prompt{tokens or ''}")
        boundaries = self.query_one(Boundaries)
        boundaries.display = self.desk.boundaries
        boundaries.draw()

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        try:
            session = self.desk.session.edit(prompt=event.text_area.text)
        except HeadbenchError as error:
            self.bench.complain(error)
            event.text_area.undo()
            return
        self._shown = session.prompt
        self.bench.change(session)

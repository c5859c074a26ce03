"""Pane 5: the report of whichever tab is chosen."""

from rich.text import Text
from textual.content import Content
from textual.style import Style

from headbench.display.render import render
from headbench.report import Report
from headbench.tui.pane import ERROR, Scrolling, dimmed, message, state
from headbench.tui.tabs import TABS


class ResultsPane(Scrolling, can_focus=True):
    HINTS = ", . tabs  T task  m method  x stop  e export  z zoom  ↑↓ scroll"

    _drawn: tuple[object, object, list[Text]] = (None, None, [])
    _tab = ""

    @property
    def report(self) -> Report | None:
        """What the tab shows, if it is up to date."""
        result = self.slots[self.desk.tab].current
        return None if result is None else TABS[self.desk.tab].view(result)

    def content(self, width: int, height: int) -> list[Text]:
        name, slot = self.desk.tab, self.slots[self.desk.tab]
        if name != self._tab:
            self._tab, self.top, self.left = name, 0, 0
        self.heading, self.remark = self._strip_of_tabs(width), state(slot)
        if slot.error:
            return message(slot.error, width, ERROR)
        if slot.call is None and isinstance(hint := TABS[name].call(self.desk), str):
            return message(hint, width)
        if slot.result is None:
            return message(f"{name}: {TABS[name].about}.", width)
        key = (name, width, slot.stale, self.look)
        if self._drawn[0] is not slot.result or self._drawn[1] != key:
            lines = list(render(TABS[name].view(slot.result), width, **self.look))
            self._drawn = (slot.result, key, dimmed(lines) if slot.stale else lines)
        return self._drawn[2]

    def _strip_of_tabs(self, width: int) -> Content:
        """As many tabs as fit, around the chosen one."""
        names = list(TABS)
        first, last, chosen = 0, len(names), names.index(self.desk.tab)
        while last - first > 1 and len(" · ".join(names[first:last])) > width - 10:
            first, last = (first + 1, last) if chosen - first > last - 1 - chosen else (first, last - 1)
        tabs = [
            Content(name)
            .stylize(
                Style(bold=True, underline=True) if name == self.desk.tab else Style(dim=True, bold=False)
            )
            .stylize(Style.from_meta({"@click": f"app.tab({name!r})"}))
            for name in names[first:last]
        ]
        return Content.assemble(
            "5 ", "‹ " * (first > 0), Content(" · ").join(tabs), " ›" * (last < len(names))
        )

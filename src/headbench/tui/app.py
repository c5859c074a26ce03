"""The bench, put together."""

from collections.abc import Iterable
from functools import partial

from textual.app import SystemCommand
from textual.screen import Screen

from headbench.catalogue import METHODS
from headbench.results import ModelInfo
from headbench.settings import Options
from headbench.tui import keys
from headbench.tui.desk import Desk
from headbench.tui.dialogs import Page
from headbench.tui.export_actions import SNIPPET, ExportActions
from headbench.tui.layout import PANES
from headbench.tui.recovery_actions import RecoveryActions
from headbench.tui.set_actions import VIEWS, after
from headbench.tui.setting_actions import SettingActions
from headbench.tui.slots import MODEL
from headbench.tui.tab_actions import TabActions
from headbench.worker.client import Worker


class MainScreen(Screen[None], inherit_bindings=False):
    """Leaves tab to the bench, which also reaches the panes that are hidden."""


class HeadbenchApp(TabActions, SettingActions, ExportActions, RecoveryActions):
    TITLE = "headbench"
    CSS_PATH = "bench.tcss"
    BINDINGS = keys.bindings()

    def __init__(
        self,
        worker: Worker,
        desk: Desk,
        *,
        preset: str | None = None,
        given: Options | None = None,
        any_model: bool = False,
    ) -> None:
        super().__init__(worker, desk)

        def start(info: ModelInfo) -> None:
            self.keep_session(info, any_model=any_model)
            if preset:
                self.run_preset(preset, given)

        self._when_loaded = start

    def get_default_screen(self) -> Screen[None]:
        return MainScreen(id="_default")

    def answered(self, name: str) -> None:
        reactions = {
            MODEL: self.model_answered,
            "Report": self.preset_answered,
            SNIPPET: self.snippet_answered,
        }
        if name in reactions:
            reactions[name]()

    def action_pane(self, name: str) -> None:
        self.go_to(name)

    def action_cycle_pane(self, step: int) -> None:
        self.go_to(after(self.focus_name, PANES, step))

    async def action_back(self) -> None:
        self.zoomed = False
        self.clear_notifications()
        self.go_to("grid")

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.draw()

    def action_help(self) -> None:
        self.push_screen(Page("Keys", keys.help_page()))

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for key in keys.ACTIONS:
            yield SystemCommand(
                key.about,
                key.keys and f"key: {key.keys}".replace("[", r"\["),
                partial(self.run_action, key.action),
            )
        for name, about in VIEWS.items():
            yield SystemCommand(f"Score: {name}", about, partial(self.action_show_score, name))
        for name, about in METHODS.items():
            yield SystemCommand(f"Method: {name}", f"a head's output becomes {about}", partial(self.edit, method=name))
        yield SystemCommand("Theme", "Choose a light or a dark theme", self.action_change_theme)

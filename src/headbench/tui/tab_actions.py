"""Actions on the results pane: its tabs, their own choices, and presets."""

from headbench.catalogue import LENSES
from headbench.errors import HeadbenchError, within
from headbench.heads import select, spell
from headbench.presets import preset_names, read_preset
from headbench.report import Report
from headbench.settings import Options
from headbench.tui.dialogs import Choice, Form
from headbench.tui.set_actions import SetActions, after
from headbench.tui.tabs import TABS
from headbench.worker.messages import Call


class TabActions(SetActions):
    def action_tab(self, name: str) -> None:
        self.desk.tab = name
        if not self.results.display:
            self.go_to("results")
        self.follow()

    def action_cycle_tab(self, step: int) -> None:
        self.action_tab(after(self.desk.tab, TABS, step))

    async def action_tab_choice(self) -> None:
        if enter := TABS[self.desk.tab].enter:
            await self.run_action(enter[0])

    def action_stop(self) -> None:
        slot = self.slots[self.desk.tab]
        if slot.job is not None:
            self.slots.stop(self.desk.tab)
        else:
            slot.stopped = False
        self.follow()

    def action_move_token(self, step: int) -> None:
        desk = self.desk
        desk.tokens_back = max(0, min(desk.tokens_back - step, desk.prompt_length - 1))
        self.follow(["results"])

    def action_weighted(self) -> None:
        self.desk.weighted = not self.desk.weighted
        self.action_tab("Attention")

    def action_cycle_lens(self) -> None:
        self.desk.lens = after(self.desk.lens, LENSES)
        self.action_tab("Lens")

    def action_pick_rival(self) -> None:
        def pick(name: str) -> None:
            self.desk.chosen_rival = name
            self.action_tab("Versus")

        if not (names := self.desk.rivals):
            raise HeadbenchError("there is no other set with heads out; press a to add one")
        self.push_screen(Choice("Compare with", {name: lambda name=name: pick(name) for name in names}))

    def action_search_options(self) -> None:
        desk = self.desk

        def accept(share: str, among: str) -> None:
            try:
                fraction = float(share.strip().removesuffix("%")) / (100 if "%" in share else 1)
            except ValueError:
                raise HeadbenchError(f"the share should be a number such as 0.8, not {share!r}") from None
            candidates = select(among, desk.shape, desk.session.knockouts, self.ranking)
            desk.share, desk.among = within("the share", fraction, 0.01, 1), candidates or None
            self.action_tab("Greedy")

        text = "The share is of this set's damage. Blank candidates mean its own heads, and *.* every head."
        self.push_screen(
            Form("Greedy search", {"share": desk.share, "candidates": spell(desk.among or [])}, accept, text)
        )

    def action_keep_sets(self) -> None:
        if not (report := self.results.report) or not report.sets:
            raise HeadbenchError("this tab has no set to keep; Backups, Greedy and presets do")
        self.take_sets(report)

    def action_presets(self) -> None:
        names = preset_names()
        options = {
            f"{name:<{max(map(len, names)) + 2}}{read_preset(name)[0].title}": lambda name=name: self.run_preset(name)
            for name in names
        }
        ask = Form("Run a preset", {"file": ""}, self.run_preset)
        self.push_screen(Choice("Run a preset", {**options, "a preset file…": lambda: self.push_screen(ask)}))

    def run_preset(self, name: str, given: Options | None = None) -> None:
        options = read_preset(name)[0].over(self.desk.session.options, given or {})
        self.desk.preset = Call("run", (name,), dict(options))
        self.slots.forget("Report")
        self.go_to("results")
        self.action_tab("Report")

    def preset_answered(self) -> None:
        """Let the user carry on by hand, with a finished preset's sets, task and method."""
        slot = self.slots["Report"]
        if slot.finished and slot.current and slot.call and not slot.error:
            settings = {key: value for key, value in slot.call.kwargs.items() if key in ("task", "method")}
            self.take_sets(slot.current, **settings, **({"metric": None} if "task" in settings else {}))

    def take_sets(self, report: Report, **settings: object) -> None:
        """Add a report's sets beside the user's own, which are never overwritten."""
        session, names = self.desk.session, []
        for name, heads in report.sets.items():
            free, copy = name, 1
            while session.sets.get(free, heads) != heads:
                free, copy = f"{name} ({copy + 1})", copy + 1
            session = session.with_set(heads, name=free)
            names.append(free)
        if names:
            self.change(session.edit(active=names[0], **settings))
            self.say(f"Added {', '.join(names)} to the sets; [ and ] switch between them.")

"""Actions on the grid and the knockout sets."""

from collections.abc import Iterable, Sequence

from headbench.catalogue import SCORES
from headbench.errors import HeadbenchError, choose
from headbench.heads import Head, select, spell
from headbench.session import ROUTES
from headbench.tui.core import Core
from headbench.tui.dialogs import Choice, Form

_ABOUT = list(SCORES.items())
VIEWS = dict([*_ABOUT[:3], (ROUTES, "token and concept copying at once"), *_ABOUT[3:]])


def after(current: str, choices: Iterable[str], step: int = 1) -> str:
    names = list(choices)
    return names[(names.index(current) + step) % len(names)]


class SetActions(Core):
    _walked: tuple[str, Head] | None = None

    def ranking(self, name: str) -> list[Head]:
        if (score := self.desk.scores.get(choose("score", name, SCORES))) is None:
            raise HeadbenchError(f"the {name} score has no values yet; show it, and wait for its first colours")
        return score.ranking()

    def _shown_ranking(self) -> list[Head]:
        """In the view of both routes, their rankings take turns."""
        rankings = [self.ranking(name) for name in self.desk.shown]
        return list(dict.fromkeys(head for heads in zip(*rankings, strict=False) for head in heads))

    def action_by_rank(self, step: int) -> None:
        ranking, cursor = self._shown_ranking(), self.desk.cursor
        # The first press goes to the best head, wherever the cursor happens to rank.
        walking = self._walked == (self.desk.session.score, cursor) and cursor in ranking
        self.move_to(ranking[(ranking.index(cursor) + step) % len(ranking) if walking else min(step, 0)])
        self._walked = (self.desk.session.score, self.desk.cursor)

    def action_show_score(self, name: str) -> None:
        self.change(self.desk.session.edit(score=name))

    def action_cycle_score(self, step: int) -> None:
        self.action_show_score(after(self.desk.session.score, VIEWS, step))

    def action_pick_score(self) -> None:
        options = {
            f"{name:<15}{about}": lambda name=name: self.action_show_score(name) for name, about in VIEWS.items()
        }
        self.push_screen(Choice("Colour the grid by", options, start=list(VIEWS).index(self.desk.session.score)))

    def action_pause_scoring(self) -> None:
        self.desk.scoring = not self.desk.scoring
        self.follow()

    def _take(self, heads: Sequence[Head]) -> None:
        self.change(self.desk.session.with_set(heads))

    def action_toggle(self) -> None:  # type: ignore[override]
        self.change(self.desk.toggled(self.desk.shape.check(self.desk.cursor)))

    def action_top(self, more: int) -> None:
        ranking = self._shown_ranking()
        self.desk.k = min(max(self.desk.k + more, 1), len(ranking))
        self._take(ranking[: self.desk.k])

    def action_type_heads(self) -> None:
        def take(spec: str) -> None:
            self._take(select(spec, self.desk.shape, self.desk.session.knockouts, self.ranking))

        text = "5.5,7.10   L7H10   5.*   top10:induction   or a set's name"
        self.push_screen(Form("Heads to knock out", {"heads": spell(self.desk.session.heads)}, take, text))

    def action_clear(self) -> None:
        self._take([])

    def action_undo(self) -> None:
        self.desk.undo()
        self.follow()

    def action_redo(self) -> None:
        self.desk.undo(redo=True)
        self.follow()

    def _unused(self, name: str) -> str:
        if name.strip() in self.desk.session.sets:
            raise HeadbenchError(f"there is already a set called {name.strip()!r}")
        return name.strip()

    def action_add_set(self) -> None:
        def add(name: str) -> None:
            self.change(self.desk.session.with_set(self.desk.members, self.desk.off, self._unused(name)))

        self.push_screen(Form("New set", {"name": ""}, add, "It starts as a copy of this one; c clears it."))

    def action_rename_set(self) -> None:
        session = self.desk.session

        def rename(name: str) -> None:
            new = session.active if name == session.active else self._unused(name)
            sets, off = (
                {new if key == session.active else key: heads for key, heads in named.items()}
                for named in (session.sets, session.switched_off)
            )
            self.change(self.desk.session.edit(sets=sets, switched_off=off, active=new))

        self.push_screen(Form("Rename the set", {"name": session.active}, rename))

    def action_delete_set(self) -> None:
        session = self.desk.session
        sets, off = (
            {key: heads for key, heads in named.items() if key != session.active}
            for named in (session.sets, session.switched_off)
        )
        self.change(session.edit(sets=sets, switched_off=off, active=""))
        self.say(f"Deleted the set {session.active!r}; u brings it back.")

    def action_cycle_set(self, step: int) -> None:
        session = self.desk.session
        self.change(session.edit(active=after(session.active, session.sets, step)))

    def action_copy_set(self) -> None:
        if not (heads := spell(self.desk.session.heads)):
            raise HeadbenchError("no heads are out, so there is nothing to copy")
        self.copy_to_clipboard(heads)
        self.notify(heads, title="Copied, if the terminal allows it", timeout=15)

"""Everything that the user has chosen, with undo. No widget and no model is in here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headbench.errors import HeadbenchError
from headbench.heads import Head, Shape
from headbench.results import ModelInfo
from headbench.session import Session

_UNDOABLE = ("sets", "switched_off", "active")
_NOT_WORK = ("model", "revision", "shape", "score")  # changes that nobody would miss
_UNDO_DEPTH = 500


@dataclass
class Desk:
    session: Session
    path: Path | None = None
    saved: Session | None = None
    """The session as it was last opened or saved."""
    info: ModelInfo | None = None
    cursor: Head = field(default_factory=lambda: Head(0, 0))
    k: int = 5
    tab: str = "Compare"
    boundaries: bool = False
    _past: list[Session] = field(default_factory=list)
    _future: list[Session] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.saved = self.saved or self.session

    @property
    def shape(self) -> Shape:
        if self.info is None:
            raise HeadbenchError("the model is not loaded yet")
        return self.info.shape

    @property
    def members(self) -> list[Head]:
        """The active set, with its switched-off heads."""
        return self.session.sets[self.session.active]

    @property
    def off(self) -> set[Head]:
        return set(self.session.switched_off.get(self.session.active, ()))

    @property
    def task_options(self) -> dict[str, Any]:
        """The settings of a job on the task, which typing need not restart unless the prompt is the task."""
        return {
            k: v for k, v in self.session.options.items() if k != "prompt" or self.session.task == "prompt"
        }

    @property
    def unsaved(self) -> bool:
        fields = (name for name in Session.model_fields if name not in _NOT_WORK)
        return any(getattr(self.session, name) != getattr(self.saved, name) for name in fields)

    def change(self, session: Session) -> None:
        if (session.sets, session.switched_off) != (self.session.sets, self.session.switched_off):
            self._past = [*self._past[-_UNDO_DEPTH:], self.session]
            self._future.clear()
        self.session = session

    def replace(self, session: Session, path: Path | None) -> None:
        """Start on another session, with no history."""
        self.session = self.saved = session
        self.path = path
        self.forget_history()

    def forget_history(self) -> None:
        self._past, self._future = [], []

    def undo(self, *, redo: bool = False) -> None:
        source, other = (self._future, self._past) if redo else (self._past, self._future)
        if not source:
            raise HeadbenchError(f"nothing to {'redo' if redo else 'undo'}")
        other.append(self.session)
        earlier = source.pop()
        self.session = self.session.edit(**{name: getattr(earlier, name) for name in _UNDOABLE})

    def toggled(self, head: Head) -> Session:
        """With `head` knocked out if it was not, and taken from the set if it was."""
        if head in self.session.heads:
            return self.without(head)
        return self.session.with_set([*self.members, head], self.off - {head})

    def without(self, head: Head) -> Session:
        return self.session.with_set([member for member in self.members if member != head], self.off)

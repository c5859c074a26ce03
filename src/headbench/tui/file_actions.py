"""Saving and quitting, neither of which loses anyone's work."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from headbench.errors import HeadbenchError
from headbench.files import expand
from headbench.tui.core import Core
from headbench.tui.dialogs import Choice, Dialog, Form

Then = Callable[[], object]


def nothing() -> None:
    pass


def file_digest(path: Path) -> str | None:
    with suppress(OSError):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    return None


def typed_path(text: str) -> Path:
    if not text.strip() or "\0" in text:
        raise HeadbenchError("type the name of a file")
    return expand(text.strip())


class FileActions(Core):
    _on_disk: str | None = None  # the digest of the session's file, as we last read or wrote it

    def on_mount(self) -> None:
        self._on_disk = file_digest(self.desk.path) if self.desk.path else None

    def action_save(self) -> None:
        self.save(nothing)

    def action_save_as(self) -> None:
        self._ask_where(nothing)

    def save(self, then: Then) -> None:
        if self.desk.path is None:
            self._ask_where(then)
        elif question := self._write_or_ask(self.desk.path, then):
            self.push_screen(question)

    def _ask_where(self, then: Then) -> None:
        def accept(text: str) -> Dialog | None:
            path = typed_path(text)
            return self._write_or_ask(path if path.suffix or not path.name else path.with_suffix(".yaml"), then)

        self.push_screen(Form("Save the session as", {"file": self.desk.path or "session.yaml"}, accept))

    def _write_or_ask(self, path: Path, then: Then) -> Dialog | None:
        def write() -> None:
            self.desk.session.save(path)
            self.desk.saved, self.desk.path, self._on_disk = self.desk.session, path, file_digest(path)
            self.say(f"Saved {path}")
            self.follow()
            self.call_later(self.attempt, then)

        ours = self.desk.path is not None and path.resolve() == self.desk.path.resolve()
        if (found := file_digest(path)) is None or (ours and found == self._on_disk):
            write()
            return None
        text = f"{path} has changed on disk since you opened or saved it." if ours else f"{path} already exists."
        options = {
            "Save under another name": lambda: self._ask_where(then),
            "Overwrite it": write,
            "Cancel": nothing,
        }
        return Choice("Overwrite?", options, text)

    def once_saved(self, doing: str, then: Then) -> Dialog | None:
        """Do `then` now, or return the question to ask first if work would be lost."""
        if not self.desk.unsaved:
            self.call_later(self.attempt, then)
            return None
        options = {
            f"Save and {doing}": lambda: self.save(then),
            f"Discard and {doing}": then,
            "Cancel": nothing,
        }
        return Choice("Unsaved work", options, "This session has changes that are not saved.")

    async def action_quit(self) -> None:
        if not isinstance(self.screen, Choice) and (question := self.once_saved("quit", self.leave)):
            self.push_screen(question)

    def leave(self) -> None:
        self.exit()

"""Saving, opening and quitting, none of which loses work, and loading the model that a session is for."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from headbench.errors import HeadbenchError
from headbench.files import expand
from headbench.heads import Head
from headbench.model_names import ModelSpec
from headbench.results import ModelInfo
from headbench.session import Session
from headbench.tui.core import Core
from headbench.tui.dialogs import Choice, Dialog, Form
from headbench.tui.slots import MODEL
from headbench.worker.client import Worker

Then = Callable[[], object]


def _nothing() -> None:
    pass


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    return None


def typed_path(text: str) -> Path:
    if not text.strip() or "\0" in text:
        raise HeadbenchError("type the name of a file")
    return expand(text.strip())


class FileActions(Core):
    _on_disk: str | None = None  # the digest of the session's file, as we last read or wrote it
    _when_loaded: Callable[[ModelInfo], object] | None = None
    _way_back: ModelSpec | None = None

    def on_mount(self) -> None:
        self._on_disk = _digest(self.desk.path) if self.desk.path else None

    # Saving

    def action_save(self) -> None:
        self.save(_nothing)

    def action_save_as(self) -> None:
        self._ask_where(_nothing)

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
            self.desk.saved, self.desk.path, self._on_disk = self.desk.session, path, _digest(path)
            self.say(f"Saved {path}")
            self.follow()
            self.call_later(self.attempt, then)

        ours = self.desk.path is not None and path.resolve() == self.desk.path.resolve()
        if (found := _digest(path)) is None or (ours and found == self._on_disk):
            write()
            return None
        text = f"{path} has changed on disk since you opened or saved it." if ours else f"{path} already exists."
        options = {
            "Save under another name": lambda: self._ask_where(then),
            "Overwrite it": write,
            "Cancel": _nothing,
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
            "Cancel": _nothing,
        }
        return Choice("Unsaved work", options, "This session has changes that are not saved.")

    async def action_quit(self) -> None:
        if not isinstance(self.screen, Choice) and (question := self.once_saved("quit", self.leave)):
            self.push_screen(question)

    def leave(self) -> None:
        self.exit()

    # Opening

    def action_open(self) -> None:
        def accept(text: str) -> Dialog | None:
            path = typed_path(text)
            session = Session.load(path)
            if self.desk.info and not session.mismatch(self.desk.info):
                session.for_model(self.desk.info)
            return self.once_saved("open", lambda: self.offer(session, path))

        nearby = sorted(str(f) for folder in (".", "sessions") for f in islice(Path(folder).glob("*.yaml"), 50))
        text = f"Nearby: {', '.join(nearby[:8])}\nThe right arrow completes a name." if nearby else ""
        self.push_screen(Form("Open a session", {"file": ""}, accept, text, nearby))

    def offer(self, session: Session, path: Path) -> None:
        """Take up a session, unless it is for another model: then ask what to do."""

        def adopt(info: ModelInfo) -> None:
            self.desk.replace(session.for_model(info), path)
            self._on_disk = _digest(path)
            self.ready, self.blocked = True, None
            self.follow()

        def switch() -> None:
            self.load(session.model, session.revision, lambda _: self.offer(session, path))

        if (info := self.desk.info) is None or self.slots[MODEL].error:
            switch()
        elif (mismatch := session.mismatch(info)) is None:
            adopt(info)
        else:
            options = {
                f"Load {session.model}": switch,
                f"Apply its heads to {info.name} all the same": lambda: adopt(info),
                "Cancel": _nothing,
            }
            self.push_screen(Choice("Another model", options, f"T{mismatch[1:]}."))

    # Models

    def action_load_model(self) -> None:
        def accept(model: str, revision: str) -> None:
            if not model.strip():
                raise HeadbenchError("type a Hub id, a TransformerLens alias or a folder")
            self.load(model.strip(), revision.strip() or None, self.keep_session)

        spec = self.slots.worker.spec
        if self.slots[MODEL].error and self.desk.info:  # it died after loading well, so ask nothing
            self.load(spec.model, spec.revision, self.keep_session)
            return
        self.push_screen(Form("Load a model", {"model": spec.model, "revision": spec.revision}, accept))

    def keep_session(self, info: ModelInfo, *, any_model: bool = False) -> None:
        """Go on with the session in hand. If its heads are another model's, they wait for the user's word."""
        desk, session = self.desk, self.desk.session

        def go_on(with_session: Session) -> None:
            if session.mismatch(info):
                desk.forget_history()  # undo must not bring back another model's heads
            desk.session = with_session.for_model(info)
            self.ready, self.blocked = True, None
            self.follow()

        def afresh() -> None:
            desk.replace(session.edit(sets={}, switched_off={}, active="", scores={}), None)
            go_on(desk.session)

        def start_afresh() -> None:
            if question := self.once_saved("start afresh", afresh):
                self.push_screen(question)

        try:
            session.for_model(info)
            problem = (
                None if any_model or not (session.scores or any(session.sets.values())) else session.mismatch(info)
            )
            options = {f"Apply its heads to {info.name} all the same": lambda: go_on(session)}
        except HeadbenchError as error:
            problem, options = str(error), {}
        if problem is None:
            go_on(session)
            return
        if session.mismatch(info):
            options = {
                f"Load {session.model}": lambda: self.load(session.model, session.revision, self.keep_session)
            } | options
        self.ready, self.blocked = False, problem
        options["Start afresh with no sets"] = start_afresh
        self.push_screen(Choice("Another model", options, f"{problem[0].upper()}{problem[1:]}."))

    def load(self, model: str, revision: str | None, then: Callable[[ModelInfo], object]) -> None:
        """Load a model in place of this one, and return to this one if that fails."""
        current = self.slots.worker.spec
        self._way_back = current if self.ready and not self.slots[MODEL].error else None
        self._when_loaded = then
        trusted = current.trust_remote_code and model == current.model  # the flag was given for one model
        self.restart(
            Worker(
                replace(current, model=model, revision=revision, trust_remote_code=trusted),
                self.desk.session.seed,
            )
        )

    def model_answered(self) -> None:
        slot = self.slots[MODEL]
        if slot.error and (spec := self._way_back):
            self.complain(slot.error)
            self.load(spec.model, spec.revision, self.keep_session)
        elif slot.result and self.desk.info is None:
            self.desk.info, self._way_back = slot.result, None
            if self.desk.cursor not in slot.result.shape.all():
                self.desk.cursor = Head(0, 0)
            (self._when_loaded or self.keep_session)(slot.result)

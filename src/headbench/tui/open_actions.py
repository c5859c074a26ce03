"""Opening sessions and loading models. One model's heads are never applied to another without asking."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from headbench.errors import HeadbenchError
from headbench.heads import Head
from headbench.model_names import ModelSpec
from headbench.results import ModelInfo
from headbench.session import Session
from headbench.tui.dialogs import Choice, Dialog, Form
from headbench.tui.file_actions import FileActions, file_digest, nothing, typed_path
from headbench.tui.slots import MODEL
from headbench.worker.client import Worker


class OpenActions(FileActions):
    _when_loaded: Callable[[ModelInfo], object] | None = None
    _way_back: ModelSpec | None = None

    def action_open(self) -> None:
        def accept(text: str) -> Dialog | None:
            path = typed_path(text)
            session = Session.load(path)
            if self.desk.info and not session.mismatch(self.desk.info):
                session.for_model(self.desk.info)
            return self.once_saved("open", lambda: self.offer(path))

        nearby = sorted(str(f) for folder in (".", "sessions") for f in islice(Path(folder).glob("*.yaml"), 50))
        text = f"Nearby: {', '.join(nearby[:8])}\nThe right arrow completes a name." if nearby else ""
        self.push_screen(Form("Open a session", {"file": ""}, accept, text, nearby))

    def offer(self, path: Path) -> None:
        """Take up a session, unless it is for another model: then ask what to do."""
        on_disk, session = file_digest(path), Session.load(path)  # read again: saving may just have changed it

        def adopt(info: ModelInfo) -> None:
            session.for_model(info)  # refuses a head out of range while the old session is still in place
            self.desk.replace(session, path)
            self._on_disk = on_disk
            self._go_on(info)

        def switch() -> None:
            self.load(session.model, session.revision, lambda _: self.offer(path))

        if (info := self.desk.info) is None or self.slots[MODEL].error:
            switch()
        elif (mismatch := session.mismatch(info)) is None:
            adopt(info)
        else:
            options = {
                f"Load {session.model}": switch,
                f"Apply its heads to {info.name} all the same": lambda: adopt(info),
                "Cancel": nothing,
            }
            self.push_screen(Choice("Another model", options, f"T{mismatch[1:]}."))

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

        def afresh() -> None:
            desk.replace(session.edit(sets={}, switched_off={}, active="", scores={}), None)
            self._go_on(info)

        def start_afresh() -> None:
            if question := self.once_saved("start afresh", afresh):
                self.push_screen(question)

        try:
            session.for_model(info)
            problem = (
                None if any_model or not (session.scores or any(session.sets.values())) else session.mismatch(info)
            )
            options = {f"Apply its heads to {info.name} all the same": lambda: self._go_on(info)}
        except HeadbenchError as error:
            problem, options = str(error), {}
        if problem is None:
            self._go_on(info)
            return
        if session.mismatch(info):
            options = {
                f"Load {session.model}": lambda: self.load(session.model, session.revision, self.keep_session)
            } | options
        self.ready, self.blocked = False, problem
        options["Start afresh with no sets"] = start_afresh
        self.push_screen(Choice("Another model", options, f"{problem[0].upper()}{problem[1:]}."))

    def _go_on(self, info: ModelInfo) -> None:
        desk = self.desk
        if desk.session.mismatch(info):
            desk.forget_history()  # undo must not bring back another model's heads
            desk.path = None  # nor may saving overwrite another model's file
        desk.session = desk.session.for_model(info)
        self.ready, self.blocked = True, None
        self.follow()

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

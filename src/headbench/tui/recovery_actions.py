"""Keeps unsaved work safe while the bench runs, and offers back what an earlier bench left."""

import asyncio
import os
import signal

from headbench.errors import HeadbenchError
from headbench.model_names import same_model
from headbench.session import Session
from headbench.tui.dialogs import Choice
from headbench.tui.open_actions import OpenActions
from headbench.tui.recovery import Recovery, Work

_DELAY = 0.5  # seconds from a change until it is on disk


class RecoveryActions(OpenActions):
    _kept: tuple[Session | None, Session | None] = (None, None)  # the session, and as it was last saved
    _pending = _warned = _left = False

    def on_mount(self) -> None:
        self._recovery = Recovery()
        if not self.is_headless:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGTERM, self._terminate)
            loop.add_signal_handler(signal.SIGHUP, self._hang_up)
        self.call_after_refresh(self._offer_abandoned)

    def on_unmount(self) -> None:
        self._keep()

    def changed(self) -> None:
        session, saved = self._kept
        if not self._pending and (session is not self.desk.session or saved is not self.desk.saved):
            self._pending = True
            self.set_timer(_DELAY, self._keep)

    def leave(self) -> None:
        self._left = True
        self._recovery.discard()
        self.exit()

    def _keep(self) -> None:
        desk = self.desk
        self._pending, self._kept = False, (desk.session, desk.saved)
        if self._left or not desk.unsaved:
            self._recovery.discard()
            return
        try:
            self._recovery.keep(Work(desk.session, desk.path, self._on_disk))
        except HeadbenchError as error:
            if not self._warned:
                self._warned = True
                self.complain(f"unsaved work would not survive a crash: {error}")

    def _terminate(self) -> None:
        self._keep()
        self.exit(return_code=128 + signal.SIGTERM)

    def _hang_up(self) -> None:
        self._keep()
        os._exit(128 + signal.SIGHUP)  # there is no terminal left to tidy

    def _offer_abandoned(self) -> None:
        if (found := next(Recovery.abandoned(), None)) is None:
            return
        recovery, work, written = found
        session = work.session

        def restore() -> None:
            self._recovery.release()
            self._recovery, self._on_disk = recovery, work.on_disk
            self.desk.replace(session, work.path)
            self.desk.saved = None
            if not same_model(session.model, self.slots.worker.spec.model):
                self.load(session.model, session.revision, self.keep_session)
            elif self.desk.info:
                self.keep_session(self.desk.info)
            self.follow()

        def discard() -> None:
            recovery.discard()
            self._offer_abandoned()

        sets = ", ".join(f"{name} ({len(heads)})" for name, heads in session.sets.items())
        text = (
            f"A bench on {session.model} ended at {written:%H:%M on %Y-%m-%d} with unsaved work"
            f"{f' on {work.path.name}' if work.path else ''}.\nIts sets: {sets[:200]}"
        )
        options = {"Restore it": restore, "Keep it for next time": recovery.release, "Discard it": discard}
        self.push_screen(Choice("Recover unsaved work", options, text))

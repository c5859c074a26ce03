"""Starts the model's process and talks to it."""

import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from headbench.model_names import ModelSpec
from headbench.worker.messages import LOADING, Event, Order


class Worker:
    def __init__(self, spec: ModelSpec, seed: int = 0) -> None:
        """`seed` says which cached scores to send ahead of the model."""
        self.spec = spec
        ours, theirs = socket.socketpair()
        with theirs:
            # The process ends when its socket closes, however this one ends. -P keeps the current folder's
            # Python files from shadowing libraries.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "headbench.worker.server", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        self._connection = Connection(ours.detach())
        self._lock = threading.Lock()
        self._events: dict[tuple[int, str], Event] = {}
        self.send((spec, seed))

    def send(self, message: tuple[ModelSpec, int] | Order) -> None:
        with suppress(OSError):  # if the process has died, the listener says so
            self._connection.send(message)

    def listen(self, wake: Callable[[], object]) -> None:
        """Call `wake`, from another thread, whenever there are events to `collect`."""

        def post(event: Event) -> None:
            with self._lock:
                first = not self._events
                self._events[event.job, event.kind] = event  # a burst of results merges into the latest
            if first:
                wake()

        def read() -> None:
            with suppress(EOFError, OSError):
                while True:
                    post(self._connection.recv())
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            post(Event(LOADING, "died", cause))

        threading.Thread(target=read, daemon=True).start()

    def collect(self) -> list[Event]:
        with self._lock:
            events, self._events = self._events, {}
        return list(events.values())

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

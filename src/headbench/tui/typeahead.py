"""Keys that arrive in one burst, as they do over SSH, act as if they had been typed one at a time.

Textual hands every key of a burst to the widget that had the focus before the first. So "3" and then some
text, meant for the editor, would run as commands on the grid.
"""

import asyncio

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

_PASSES = 3  # a key, the message that its action posts, and the dialog that this opens
_PATIENCE = 200  # hundredths of a second, for any one widget


class TypeAhead(App[None]):
    def __init__(self) -> None:
        super().__init__()
        self.typed: asyncio.Queue[events.Event] = asyncio.Queue()
        self._released: events.Event | None = None

    def on_mount(self) -> None:
        self.run_worker(self._release_in_turn())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded and event is not self._released:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _release_in_turn(self) -> None:
        while True:
            self._released = await self.typed.get()
            self.post_message(self._released)
            await _caught_up(self)
            for _ in range(_PASSES):
                for node in (self.focused or self.screen).ancestors_with_self if self.screen_stack else ():
                    await _caught_up(node)
            self.typed.task_done()


async def _caught_up(node: MessagePump) -> None:
    """Wait until `node` has dealt with all that it has been sent, or has gone."""
    done = asyncio.get_running_loop().create_future()
    if node.call_later(done.set_result, None):
        for _ in range(_PATIENCE):
            await asyncio.wait([done], timeout=0.01)
            if done.done() or not node.is_attached:
                return

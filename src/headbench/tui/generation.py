"""Pane 4: the intact and the ablated continuation, and the next token's probabilities."""

from rich.text import Text

from headbench.display.generation import continuation_lines, difference, next_token_table
from headbench.display.tables import table_lines
from headbench.tui.pane import ERROR, Scrolling, dimmed, message, state


class GenerationPane(Scrolling, can_focus=True):
    HINTS = "g temperature, seed, length  m method  z zoom  ↑↓ scroll"

    def content(self, width: int, height: int) -> list[Text]:
        sampling, slot = self.desk.session.generation, self.slots["generation"]
        how = (
            f"temperature {sampling.temperature:g}, seed {sampling.seed}"
            if sampling.temperature
            else "greedy"
        )
        self.heading = f"4 Generation · {how}"
        self.remark = difference(slot.current) if slot.current and not slot.error else state(slot)
        if slot.error:
            return message(slot.error, width, ERROR)
        if slot.result is None:
            return message("The prompt's continuation will appear here.", width)
        blocks = continuation_lines(slot.result, width)
        # Room for the whole text from the start, so that nothing jumps while it streams.
        room = min(-(-sampling.max_tokens * 4 // max(width - 8, 1)), max(1, (height - 4) // len(blocks)))
        lines = [line for block in blocks for line in [*block, *[Text()] * (room - len(block))]]
        lines += table_lines(next_token_table(slot.result), width)
        return dimmed(lines) if slot.stale else lines

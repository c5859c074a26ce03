"""Where the five panes go, for a terminal's size and a model's."""

from dataclasses import dataclass, field

from headbench.heads import Shape
from headbench.tui.grid import MARGIN

PANES = ("grid", "knockouts", "prompt", "generation", "results")
_BORDER = 2
_BELOW_GRID = 6  # the header, the legend and four scores


@dataclass(frozen=True)
class Arrangement:
    columns: str
    rows: str
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # each visible pane's columns and rows


def arrange(width: int, height: int, shape: Shape, focus: str, *, zoom: bool, prompt_lines: int) -> Arrangement:
    """`height` is that of the space between the two bars."""
    alone = Arrangement("1fr", "1fr", {focus: (1, 1)})
    if zoom or width < 72 or height < 18:
        return alone
    grid_height = shape.layers + _BELOW_GRID + _BORDER
    prompt = min(max(prompt_lines, 2), max(2, height // 6)) + _BORDER

    def grid_width(spare: int) -> int:
        cell = next((c for c in (4, 3) if MARGIN + _BORDER + c * shape.heads <= (spare if c == 3 else spare // 2)), 2)
        return min(max(MARGIN + _BORDER + cell * shape.heads, 43), spare)

    one = dict.fromkeys(PANES, (1, 1))
    if height - grid_height >= 12 and width - MARGIN - _BORDER - 2 * shape.heads >= 68 and width >= 111:
        top = max(grid_height, min(20, height // 2))
        spans = one | {"grid": (1, 2), "knockouts": (1, 2), "results": (3, 1)}
        return Arrangement(f"{grid_width(width - 68)} 24 1fr", f"{prompt} {top - prompt} 1fr", spans)
    if height >= 36:
        return Arrangement(f"{grid_width(width - 48)} 1fr", f"6 {prompt} 10 1fr", one | {"grid": (1, 4)})
    if focus == "results":
        return alone
    del one["results"]
    return Arrangement(f"{grid_width(width - 34)} 1fr", f"7 {prompt} 1fr", one | {"grid": (1, 3)})

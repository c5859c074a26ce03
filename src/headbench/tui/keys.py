"""Every action, once. The key bindings, the help page and the command palette are all made from this."""

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType

from headbench.display.colours import POSITIVE
from headbench.tui.layout import PANES
from headbench.tui.tabs import TABS


class Key(NamedTuple):
    keys: str  # separated by spaces; empty for an action of the palette alone
    action: str  # empty where a pane has the binding
    about: str


GROUPS = {
    "Panes": [
        *(Key(str(number), f"pane({name!r})", f"Go to the {name}") for number, name in enumerate(PANES, 1)),
        Key("tab", "cycle_pane(1)", "Go to the next pane"),
        Key("shift+tab", "cycle_pane(-1)", "Go to the previous pane"),
        Key("escape", "back", "Leave the editor, a dialog or the zoom"),
        Key("z", "zoom", "Zoom the pane"),
    ],
    "Heads": [
        Key("arrows hjkl", "", "Move"),
        Key("n", "by_rank(1)", "Go to the next head by rank"),
        Key("N", "by_rank(-1)", "Go to the previous head by rank"),
        Key("s", "cycle_score(1)", "Show the next score"),
        Key("S", "cycle_score(-1)", "Show the previous score"),
        Key("X", "pause_scoring", "Pause or resume the scoring"),
        Key("v", "pick_score", "Choose the score to show"),
    ],
    "The knockout set": [
        Key("space", "toggle", "Toggle the head under the cursor"),
        Key("space d", "", "In the list: switch a head off or on; remove it"),
        Key("t", "top(0)", "Take the top k of the shown score"),
        Key("+", "top(1)", "Take one more of the top"),
        Key("-", "top(-1)", "Take one fewer of the top"),
        Key("/", "type_heads", "Type heads"),
        Key("c", "clear", "Clear the set"),
        Key("u", "undo", "Undo"),
        Key("U", "redo", "Redo"),
        Key("a", "add_set", "Add a named set"),
        Key("r", "rename_set", "Rename the set"),
        Key("D", "delete_set", "Delete the set"),
        Key("]", "cycle_set(1)", "Switch to the next set"),
        Key("[", "cycle_set(-1)", "Switch to the previous set"),
        Key("y", "copy_set", "Copy the set"),
    ],
    "Settings": [
        Key("m", "cycle_method", "Use the next ablation method"),
        Key("T", "pick_task", "Choose the task"),
        Key("f", "pick_metric", "Choose the metric"),
        Key("@", "cycle_positions", "Knock out at all positions or the last"),
        Key("O", "options", "Set the number of prompts, seed and data"),
        Key("g", "sampling", "Set generation's length, temperature and seed"),
        Key("b ctrl+t", "boundaries", "Show or hide token boundaries"),
        Key("E", "source_prompt", "Edit the source prompt, for patching"),
        Key("i", "notes", "Read or write the session's notes"),
    ],
    "Results": [
        *(Key(tab.key, f"tab({name!r})", f"{name}: {tab.about}") for name, tab in TABS.items()),
        Key(".", "cycle_tab(1)", "Show the next tab"),
        Key(",", "cycle_tab(-1)", "Show the previous tab"),
        Key("enter", "", "In the results: the tab's own choice"),
        Key("<", "move_token(-1)", "Go to the previous token (Attention, Lens)"),
        Key(">", "move_token(1)", "Go to the next token (Attention, Lens)"),
        Key("K", "keep_sets", "Keep the set that the tab found"),
        Key("", "weighted", "Attention: plain or value-weighted"),
        Key("", "cycle_lens", "Lens: use the next lens"),
        Key("", "search_options", "Greedy: set the share and the candidates"),
        Key("", "pick_rival", "Versus: choose the other set"),
        Key("p", "presets", "Run a preset"),
        Key("x", "stop", "Stop or resume the tab's job"),
    ],
    "Files and the bench": [
        Key("ctrl+s", "save", "Save the session"),
        Key("w", "save_as", "Save the session as"),
        Key("o", "open", "Open a session"),
        Key("e", "export", "Export a table, a report, a script or scores"),
        Key("ctrl+r", "load_model", "Load a model, or this one again"),
        Key("ctrl+p", "", "Command palette"),
        Key("?", "help", "Help"),
        Key("q ctrl+c", "quit", "Quit"),
    ],
}
ACTIONS = [key for group in GROUPS.values() for key in group if key.action]


def bindings() -> list[BindingType]:
    return [
        Binding("comma" if key == "," else key, entry.action, entry.about, show=False)
        for entry in ACTIONS
        for key in entry.keys.split()
    ]


def help_page() -> Text:
    page = Text("Pick heads on the grid; the generation and the results follow at once.\n")
    for title, keys in GROUPS.items():
        page.append(f"\n{title}\n", "bold underline")
        for key in filter(lambda key: key.keys, keys):
            page.append(f"{key.keys:<13}", f"bold {POSITIVE}").append(f"{key.about}\n")
    return page

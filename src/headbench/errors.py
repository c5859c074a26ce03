"""The one exception that a user is meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class HeadbenchError(Exception):
    """A problem that the user can put right. The message is one line: the cause, then the remedy."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> HeadbenchError:
    """The error for a name that is not among the choices, with the nearest one suggested."""
    choices = list(choices)
    close = get_close_matches(name[:100].lower(), choices, n=1)
    remedy = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return HeadbenchError(f"unknown {kind} {name[:100]!r}; {remedy}")

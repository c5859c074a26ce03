"""Guesses at a text's next tokens. A pass checks several for the price of one, and a wrong one changes nothing."""

from collections.abc import Iterable

_MATCHED = 3  # tokens


class Guesser:
    """Expects what came after the latest earlier occurrence of the last few tokens, as an induction head would."""

    def __init__(self, prompt: Iterable[int]) -> None:
        self._last: tuple[int, ...] = ()
        self._after: dict[tuple[int, ...], int] = {}
        for token in prompt:
            self.add(token)

    def add(self, token: int) -> None:
        self._after.update((self._last[start:], token) for start in range(len(self._last) + 1))
        self._last = (*self._last, token)[-_MATCHED:]

    def ahead(self, count: int) -> list[int]:
        """The last token, and then guesses, `count` in all."""
        tokens = self._last
        for _ in range(count - 1):
            endings = (tokens[-_MATCHED:][start:] for start in range(_MATCHED + 1))
            tokens += (next(self._after[ending] for ending in endings if ending in self._after),)
        return list(tokens[-count:])

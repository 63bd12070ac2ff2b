"""Guessing the next tokens from the text so far. A fix mostly repeats the code that it was shown."""

LONGEST_MATCH = 6
LONGEST_GUESS = 11


class Lookup:
    """The tokens so far, and where each short run of them was last followed by another.

    In bfloat16, checking a dozen tokens takes about as long as writing one. In integers it takes twice as long or more,
    so there the guesses should be `cautious`.
    """

    def __init__(self, tokens: list[int], cautious: bool) -> None:
        self.tokens: list[int] = []
        self._cautious = cautious
        self._followed_at: dict[tuple[int, ...], int] = {}
        for token in tokens:
            self.add(token)

    def add(self, token: int) -> None:
        """Append a token."""
        for size in self._sizes():
            self._followed_at[tuple(self.tokens[-size:])] = len(self.tokens)
        self.tokens.append(token)

    def guess(self) -> list[int]:
        """What followed the longest earlier match of the latest tokens."""
        for size in self._sizes():
            if start := self._followed_at.get(tuple(self.tokens[-size:])):
                length = min(2 * size - 1, LONGEST_GUESS) if self._cautious else LONGEST_GUESS
                return self.tokens[start : start + length]
        return []

    def _sizes(self) -> range:
        return range(min(LONGEST_MATCH, len(self.tokens)), 1 if self._cautious else 0, -1)

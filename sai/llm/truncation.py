"""Noticing that a server dropped part of the prompt without a word, as Ollama does past its window."""

from sai.core.errors import ModelError

SMALLEST_WINDOW = 512


class TokenGauge:
    """Compares the tokens that a server reports with the characters that it was sent."""

    def __init__(self) -> None:
        self._tokens_per_character = 1 / 4

    def expected(self, characters: int) -> int:
        """The tokens that this server would count for so many characters."""
        return round(characters * self._tokens_per_character)

    def check(self, characters: int, reported: int, window: int | None) -> None:
        """Raise an overflow if the server read far fewer tokens than it was sent. Otherwise learn their ratio.

        `window` is given for a server that is known to cut.
        """
        expected = self.expected(characters)
        is_real_count = reported >= 256  # Some servers report a small constant, which proves nothing.
        if window and is_real_count:
            nearly_fills_window = expected > 0.9 * window
            if nearly_fills_window and window / 8 < reported < 0.8 * expected:
                raise overflow(expected, window)
        # A prompt that was cut to fit ends up the size of the window: a round number, or just short of one.
        short_by = -reported % SMALLEST_WINDOW
        if reported and short_by <= 1 and reported < 0.6 * expected:
            raise overflow(expected, reported + short_by)
        if is_real_count and 1 / 6 < reported / max(characters, 1) < 1 / 2:
            self._tokens_per_character = reported / characters


def overflow(tokens: int, window: int) -> ModelError:
    """The error for a prompt that the server has cut, or would cut."""
    return ModelError(
        f"the prompt of about {tokens:,} tokens exceeds the context window of {window:,}, and the server cuts what does"
        " not fit; give it a larger window (for Ollama: context_window, or OLLAMA_CONTEXT_LENGTH behind a proxy)",
        "context_overflow",
        window=window,
    )

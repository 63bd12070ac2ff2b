"""Noticing that a server dropped part of the prompt without a word, as Ollama does past its window."""

from sai.core.errors import ModelError

SMALLEST_WINDOW = 512


class Gauge:
    """Compares the tokens that a server reports with the characters that it was sent."""

    def __init__(self) -> None:
        self._tokens_per_character = 1 / 4

    def expected(self, characters: int) -> int:
        return round(characters * self._tokens_per_character)

    def check(self, characters: int, reported: int, window: int | None) -> None:
        """`window` is given for a server that is known to cut. Some servers report a constant, which proves nothing."""
        expected = self.expected(characters)
        if window and expected > 0.9 * window and window / 8 < reported < 0.8 * expected and reported >= 256:
            raise overflow(expected, window)
        # A prompt that was cut to fit ends up the size of the window: a round number, or just short of one.
        short_by = -reported % SMALLEST_WINDOW
        if reported and short_by <= 1 and reported < 0.6 * expected:
            raise overflow(expected, reported + short_by)
        if reported >= 256 and 1 / 6 < reported / max(characters, 1) < 1 / 2:
            self._tokens_per_character = reported / characters


def overflow(tokens: int, window: int) -> ModelError:
    return ModelError(
        f"the prompt of about {tokens:,} tokens exceeds the context window of {window:,}, and the server cuts what does"
        " not fit; give it a larger window (for Ollama: context_window, or OLLAMA_CONTEXT_LENGTH behind a proxy)",
        "context_overflow",
        window=window,
    )

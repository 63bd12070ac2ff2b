"""Sizes in tokens, without a tokenizer."""

from sai.core.messages import Message
from sai.core.text import head_and_tail

IMAGE_TOKENS = 1200
FRAMING_TOKENS = 4


def estimate(text: str) -> int:
    """The tokens in a text: one for four ASCII characters, and one for each CJK character."""
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="surrogatepass")) - len(text)
    return (2 * len(text) + 3 * extra_bytes + 7) // 8


def size_of(message: Message) -> int:
    """The estimated tokens of a message, with its calls, images and reasoning."""
    size = FRAMING_TOKENS + estimate(message.content) + IMAGE_TOKENS * len(message.images)
    for call in message.calls:
        size += 2 * FRAMING_TOKENS + estimate(call.name) + estimate(call.arguments)
    return size + (estimate(message.thought.text) if message.thought else 0)


def cut(text: str, tokens: int) -> str:
    """Head and tail of `text`, in about that many tokens."""
    kept, characters = text, len(text)
    while (size := estimate(kept)) > tokens and characters > 3:
        characters = max(3, min(characters - 8, characters * tokens // size))
        kept = head_and_tail(text, characters)
    return min(text, kept, key=len)

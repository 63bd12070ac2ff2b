"""Cutting text into chunks, and into the words that the index matches."""

import re
import unicodedata
from collections.abc import Iterator

MAX_QUERY_WORDS = 48
MIN_CONTENTS = 4

# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose words carry their particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}](?:\n?[{_UNSPACED}])*")
_BROKEN_WORD = re.compile(r"\b(\w+) ?-\n(\w+)")
_DOT_LEADER = re.compile(r"(?: ?\.){8} ?(\d{1,6})$")
_FILLER = re.compile(
    "a|about|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|has|have|how|i|if|in|is|it|its|me|my|of|on|or"
    "|please|s|should|so|that|the|their|there|they|this|to|was|we|what|when|where|which|who|why|will|with|would|you"
)


def chunks(text: str, size: int, overlap: int) -> Iterator[tuple[int, str]]:
    """Pieces of at most `size` characters, cut at the best break nearby, each with the line that it starts on."""
    start, line = 0, 1
    while start < len(text):
        end = following = start + size
        if end < len(text):
            breaks = (text.rfind(mark, start + (size + overlap) // 2, end) for mark in ("\n\n", "\n", "。", " "))
            end = next((found + 1 for found in breaks if found >= 0), end)
            breaks = (text.find(mark, end - overlap, end - overlap // 2) for mark in ("\n", "。", " "))
            following = next((found + 1 for found in breaks if found >= 0), end - overlap)
        piece = text[start:end]
        if kept := piece.strip():
            yield line + piece.count("\n", 0, piece.index(kept[0])), kept
        line += text.count("\n", start, following)
        start = following


def searchable(text: str) -> str:
    """What to index. A table of contents is left out: it has every heading's words and none of the answers."""
    lines = [(line, _DOT_LEADER.search(line)) for line in text.split("\n")]
    pages = [int(leader[1]) for _, leader in lines if leader]
    if len(pages) >= MIN_CONTENTS and pages == sorted(pages):  # Else it is a table of values, such as a price list.
        text = "\n".join(line for line, leader in lines if not leader)
    broken = _BROKEN_WORD.findall(text) if "-\n" in text else []
    return _spaced(" ".join([text, *map("".join, broken)]))


def query_words(query: str) -> list[str]:
    """Letters, marks and digits only, so nothing in a query is FTS5 syntax. A long one keeps both its ends."""
    query = query if len(query) <= 4000 else f"{query[:2000]} {query[-2000:]}"
    letters = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in _spaced(query).lower())
    every = list(dict.fromkeys(letters.split()))
    words = [word for word in every if not _FILLER.fullmatch(word)] or every
    half = MAX_QUERY_WORDS // 2
    return words[:half] + words[half:][-half:]


def _spaced(text: str) -> str:
    """Where a script has no spaces, each character and each pair of neighbours stands as a word."""

    def split(found: re.Match[str]) -> str:
        run = found[0].replace("\n", "")
        return f" {' '.join(run[at : at + width] for at in range(len(run)) for width in (1, 2))} "

    return text if text.isascii() else _UNSPACED_RUN.sub(split, unicodedata.normalize("NFKC", text))

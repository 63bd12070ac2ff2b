"""Making text from users, files and models safe to show and small enough to send."""

import re

# C0 and C1 controls but tab and newline; direction overrides, which reorder what a reviewer sees; lone surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with whatever could drive a terminal spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 160) -> str:
    """The text on one printable line, cut to `width` with an ellipsis."""
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def head_and_tail(text: str, limit: int) -> str:
    """About `limit` characters from both ends, with a marker for the middle."""
    if len(text) <= limit:
        return text
    head, tail = limit // 3, limit - limit // 3
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-tail:]}"


def counted(number: int, noun: str) -> str:
    """As in `1 file` and `1,200 files`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def size_in_words(size: int) -> str:
    """A number of bytes, as in `1.5 GB`."""
    for unit, step in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= step:
            return f"{size / step:.3g} {unit}"
    return counted(size, "byte")


def paragraphs(*parts: str | None) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))

"""Cutting a request into clauses of plain words, without what was pasted or quoted."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

MAX_PHRASE = 5
_ENDS = 2000
_SHORT = 12
ARTICLES = frozenset({"the", "a", "an", "my", "our", "your", "some", "all"})
_JOINS = frozenset({",", "-", "and", "then", "but", "so", "&", "+", "please", "pls", "plz"})
_STOPS = frozenset(".!?;:\n")
# No apostrophes, and the question marks of Chinese, Japanese and Arabic as "?".
_PLAIN_MARKS = str.maketrans({"'": "", "\u2019": "", "\uff1f": "?", "\u061f": "?"})
_QUOTED = re.compile(r'(?s)```.*?(?:```|$)|`[^`\n]*`|"[^"\n]*"')
_TOKEN = re.compile(r"\w+(?:[-./]\w+)*|\.(?!\w)|[!?;:,\n&+]|(?<= )-(?= )")
_MACHINE_LINE = re.compile(
    r"""
    \s\s | \t                      # indented, as in a traceback
    | [\[{<>$=_\#+|]               # a prompt, a rule, a table or data
    | \d\d (?![.)]\ )              # a time or a line's number, but not "12. Add a flag"
    | E\                           # pytest's "E assert 1 == 2"
    | (?: [A-Z]{4,} | Traceback | \S*(?:Error|Exception|error) ) \b [: ]  # "FAILED tests", "KeyError: 1"
    """,
    re.VERBOSE,
)
_LIST_ITEM = re.compile(r"\s{0,4}(?:[-*]|\d\d?[.)]) \w")


class Clause(NamedTuple):
    """Part of a sentence, as plain words."""

    words: list[str]
    joined: bool
    """It continues a sentence."""
    asks: bool
    """Its sentence ends in a question mark."""


def phrases(text: str) -> frozenset[str]:
    """Comma-separated phrases, in the form that `opening` looks up."""
    plain = " ".join(word for word in _folded(text).replace(",", " , ").split() if word not in ARTICLES)
    return frozenset(map(str.strip, plain.split(","))) - {""}


def opening(words: Sequence[str], known: Container[str]) -> tuple[str, int]:
    """The longest known phrase that `words` start with, articles aside, and how many words it takes."""
    phrase, found = "", ("", 0)
    for count, word in enumerate(words[: MAX_PHRASE + 1], 1):
        if word not in ARTICLES:
            phrase = f"{phrase} {word}" if phrase else word
            if phrase in known:
                found = phrase, count
        elif count == 1:
            break
    return found


def own_words(request: str) -> tuple[str, str]:
    """What the user typed, and a sample of what they pasted. Around a long paste, people write first or last."""
    text = request.strip() if len(request) <= 2 * _ENDS else f"{request[:_ENDS].lstrip()}\n{request[-_ENDS:].rstrip()}"
    lines = _QUOTED.sub(" it ", text).splitlines()
    lines = [line.lstrip() if _LIST_ITEM.match(line) else line for line in lines]
    first = next((number for number, line in enumerate(lines) if _MACHINE_LINE.match(line)), len(lines))
    typed, pasted = lines[:first], lines[first:]
    if len(typed) > _SHORT:  # perhaps a log that looks like prose
        typed = [line for at, line in enumerate(typed) if at in (0, 1, 2, first - 1) or _LIST_ITEM.match(line)]
    if pasted and not _MACHINE_LINE.match(pasted[-1]):
        typed.append(pasted.pop())
    # One line is never a paste, however it starts.
    return ("\n".join(typed), "\n".join(pasted)) if len(lines) > 1 else ("".join(lines), "")


def clauses(text: str) -> Iterator[Clause]:
    """The text in lower case, cut at punctuation and at words such as "and" and "then"."""
    parts: list[list[str]] = [[]]
    for token in [*_TOKEN.findall(_folded(text)), "."]:
        if token in _STOPS:
            for number, words in enumerate(filter(None, parts)):
                yield Clause(words, number > 0, token == "?")
            parts = [[]]
        elif token in _JOINS:
            parts.append(["please"] if token.startswith("pl") else [])
        else:
            parts[-1].append(token)


def _folded(text: str) -> str:
    return text.lower().translate(_PLAIN_MARKS)

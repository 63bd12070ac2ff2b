"""How sure it is that a clause which opens with a reader's word asks only for an answer."""

import re
from collections.abc import Container, Sequence
from typing import Literal

from sai.intent.wording import ARTICLES, Clause, opening, phrases

Certainty = Literal["certain", "likely", "doubtful"]

_ASKING = phrases("what, whats, where, wheres, why, how, hows, which, who, when")
_AUXILIARIES = phrases("is, are, does, did, do, was, were, has, can, would, should")
_OF_FACT = _ASKING | phrases("is, are, does, did, was, were, has")
_ONLY_READING = phrases("""explain, describe, summarize, summarise, review, audit, critique, plan, tell me, show me,
    walk me through, tldr, eli5""")
_RARELY_CODE = phrases("list, find, search, grep, locate, suggest, recommend, propose")
_INQUIRING = _RARELY_CODE | phrases("""look, read, compare, count, analyze, analyse, trace, outline, estimate, evaluate,
    assess, brainstorm, discuss, design""")
_BEFORE_AN_OBJECT = _ASKING | ARTICLES | phrases("this, that, these, it, every, for, at")
_POLITE = re.compile(r"\b(you (could|can|mind)|possible (to|for)|as well)\b")
# Words that tell how a program should behave, or where to put something: "read the port from the environment".
_MANNER = re.compile(
    r"""\b(
        instead | rather\ than | too | by\ default | automatically | when | before | after | only | not | from | as
        | on\ (every|each|start\w*) | lazily | once | above | below | \w+-?insensitively
        | in\ (\w+\ )?(time|parallel|chunks|batches|order|place)
    )\b""",
    re.VERBOSE,
)
_WRITTEN_DOWN = re.compile(r"\b(in|into|to) (\w+ ){0,2}(readme|docs?|docstrings?|comments?|changelog|\S+\.md)\b")
# The usual question words of French, Spanish, Portuguese, Italian, German, Russian, Chinese, Japanese and Korean.
_FOREIGN_OPENINGS = phrases("""que, quest-ce, quel, quelle, comment, pourquoi, où, qué, cómo, por qué, dónde, cuál,
    o que, como, por que, onde, qual, cosa, che, come, perché, dove, was, wie, warum, wo, welche, wofür, что, как,
    почему, где, зачем""")
_FOREIGN_WORDS = re.compile("什么|怎么|如何|哪|何|なぜ|どこ|どう|무엇|뭐|왜|어디|어떻게")


def certainty_of(clause: Clause, rest: Sequence[str], products: Container[str]) -> Certainty:
    """`rest` are the words after the reader's opening, and `products` what that reader answers with."""
    first, said = clause.words[0], " ".join(rest)
    if _POLITE.search(said):
        return "doubtful"
    if clause.asks and first in _OF_FACT:
        return "certain"
    if first in _ASKING:
        return _of_unmarked_question(clause)
    if _WRITTEN_DOWN.search(said):
        return "doubtful"
    has_object = bool(rest) and (rest[0] in _BEFORE_AN_OBJECT or not rest[0].isalpha())
    if opening(clause.words, _ONLY_READING)[1]:
        # "Review" and "plan" are also nouns, as in "review form loses its text".
        is_verb = first not in products or len(rest) < 3 or has_object
        return "certain" if is_verb else "doubtful"
    if clause.asks or not {*_ASKING, "whether", "me"}.isdisjoint(clause.words[:3]):
        return "likely"
    if first in _AUXILIARIES:  # "does it retry", but not "does not start"
        return "doubtful" if clause.joined or first == "were" or rest[:1] in (["not"], ["be"]) else "likely"
    is_inquiry = first in _INQUIRING and (has_object or (first in _RARELY_CODE and len(rest) < 6))
    return "likely" if is_inquiry and not _MANNER.search(said) else "doubtful"


def _of_unmarked_question(clause: Clause) -> Certainty:
    """Not "where possible use f-strings", "what I want is a button" or "a command, which prunes"."""
    if not _AUXILIARIES.isdisjoint(clause.words[1:2]):
        return "certain"
    is_other = clause.joined or clause.words[0] in ("where", "when") or "want" in clause.words
    return "doubtful" if is_other else "likely"


def is_foreign_question(clause: Clause) -> bool:
    """A question mark is not enough, since a polite request has one too."""
    has_word = opening(clause.words, _FOREIGN_OPENINGS)[1] or _FOREIGN_WORDS.search("".join(clause.words))
    return clause.asks and bool(has_word)

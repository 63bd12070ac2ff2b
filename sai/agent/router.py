"""Choosing the specialist for a request, without a model call.

A read-only specialist is chosen only when a clause asks for reading and none might ask for more.
Whatever is not understood goes to one who can edit: that costs a little focus, where the reverse strands the request.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from sai.agent.specialists import Specialist
from sai.agent.wording import ARTICLES, MAX_PHRASE, Clause, clauses, opening, own_words, phrases

_FILLERS = phrases("""ok, okay, now, also, just, first, next, finally, hey, hi, hello, sai, well, oh, hmm, um, actually,
    maybe, quickly, kindly, great, cool, good, nice, thanks, thank you, right, alright, yes, yeah, yep, sure, no, wait,
    btw, or, carefully, briefly, simply, only, afterwards, after that, if so, if not, otherwise, instead, 1, 2, 3,
    quick question, question, out of curiosity, perfect, sorry, really, thoroughly, possibly, perhaps, again""")
_REQUESTS = phrases("""please, can you, could you, would you, will you, can u, could u, can we, could we, lets, let us,
    i want you to, i need you to, id like you to, i would like you to, i want to, i need to, id like to, we need to,
    i would like to, we want to, we should, you should, you can, you could, need to, help me, help me to, try to,
    would you mind, do you mind, mind, how about, why not, why dont you, why dont we, any chance you could, time to,
    any chance you can, is it possible to, would it be possible to, are you able to, do you think you could, go, gotta,
    is there way to, is there any way to, is there any way you could, i was wondering if, go ahead, feel free to,
    we have to, i think, be able to, what about, what if you, shall we, wanna, i wanna, want to, can i get, can i have,
    can we get, can we have, could i get, could we get, could we have""")
_GO_AHEADS = phrases("""do it, do that, do this, do so, do them, do those, do both, do same, do step, do option, do first,
    do second, do rest, do what, go ahead, go for it, go with, proceed, make it so, make it happen, sounds good""")
_WISHES = phrases("""i want, i need, id like, i would like, we need, we want, need, needs, should, shouldnt, must,
    would be nice, would be great, id love, has to, ought to""")
_PRODUCING = phrases("""write, write up, make, create, draft, give, do, come up with, put together, prepare, need, i need,
    i want, we need, id like, i would like, draw up, provide, produce, lay out, work out, sketch, get""")
_SUBORDINATE = phrases("when, whenever, if, that, which, because, where, while, after, before, why, how, what, unless")
_PREPOSITIONS = phrases("for, to, of, on, about, with, from, in, before, that, first, at, by, as, like, without")
_FINITE = phrases("""is, are, was, were, isnt, arent, has, hasnt, does, doesnt, dont, didnt, wont, cant, keeps, fails,
    failed, crashes, breaks, broke, throws, returns, gives, hangs, takes, looks, seems, shows, needs, should, stopped""")
_OBJECTS = ARTICLES | phrases("it, them, this, these, those, everything, any, anything, whatever, each, every, both")
_NOT_VERBS = (
    _SUBORDINATE | _PREPOSITIONS | _FINITE | _OBJECTS
    | phrases("""i, im, ive, id, we, you, its, thats, theres, heres, not, never, especially, mainly, mostly, since, given,
    whether, just, only, focus, ignore, skip, assume, consider, be, once, until, got, see, per, into, over, than""")
)  # fmt: skip
_BACK_REFERENCES = phrases("it, that, those, them, you, your, step, option, more, point, about, first, second, last")
_ADDRESSES = ("ask", "have", "let", "use", "get", "as", "tell")


class Route(NamedTuple):
    specialist: Specialist
    change: bool
    """It asks for files to change."""
    repair: bool
    """It asks to fix a bug, or to make tests or the build pass."""


class _Ask(NamedTuple):
    """What one clause asks for, whose verb it uses, and the words after the verb."""

    kind: Literal["change", "go", "read", "chore", "unknown", "wish", "statement"]
    owner: Specialist | None
    words: Sequence[str]


def route(request: str, specialists: Mapping[str, Specialist], current: Specialist | None = None) -> Route:
    """An explicit choice, then the specialists' rules, then `current`, else Coder."""
    typed, pasted = own_words(request)
    rules = _Rules(specialists)
    mention = re.match(r"\s*@([\w-]+)(?![\w/]|\.\w)", typed)
    if mention and (named := specialists.get(mention[1].lower())):
        return rules.route(list(clauses(typed[mention.end() :])), pasted, None)._replace(specialist=named)
    parts = list(clauses(typed))
    if parts and (addressed := _addressed(parts[0], specialists)):
        named, rest = addressed
        found = rules.route([rest, *parts[1:]], pasted, None)
        return found if named.read_only and found.change else found._replace(specialist=named)
    return rules.route(parts, pasted, current)


def _addressed(clause: Clause, specialists: Mapping[str, Specialist]) -> tuple[Specialist, Clause] | None:
    """As in "ask the architect to ...". In "use the writer class", a name is only a word."""
    words = [word for word in _bare(clause.words)[0] if word not in ARTICLES]
    if len(words) < 2 or words[0] not in _ADDRESSES or not (named := specialists.get(words[1])):
        return None
    rest = words[2:]
    if words[0] in ("use", "get") and rest[:1] not in ([], ["to"], ["agent"]):
        return None
    while rest and rest[0] in ("agent", "to"):
        rest = rest[1:]
    return named, clause._replace(words=rest)


def _bare(words: Sequence[str]) -> tuple[Sequence[str], bool]:
    """Without fillers and courtesies, and whether those made it a request."""
    requested = False
    while not opening(words, _GO_AHEADS)[1]:
        courtesy = opening(words, _REQUESTS)[1]
        if not (skip := courtesy or opening(words, _FILLERS)[1]):
            break
        words, requested = words[skip:], requested or bool(courtesy)
    return words, requested


class _Rules:
    def __init__(self, specialists: Mapping[str, Specialist]) -> None:
        self.coder, self.researcher = specialists["coder"], specialists["researcher"]
        self.writers = [each for each in specialists.values() if not each.read_only]
        self.readers = [each for each in specialists.values() if each.read_only]
        # Where two claim a phrase, a reader has it, so that no added file can turn a question into a writer's job.
        everyone = [*self.writers, *self.readers]
        self.openings = {phrase: each for each in everyone for phrase in each.verbs | each.chores}
        self.symptoms = {phrase: each for each in self.writers for phrase in each.symptoms}

    def route(self, parts: Sequence[Clause], pasted: str, current: Specialist | None) -> Route:
        asks: list[_Ask] = []
        for clause in parts:
            asks.append(self._understand(clause, asks[-1] if asks and clause.joined else None))
        first = {ask.kind: ask for ask in reversed(asks)}
        told = [word for ask in asks if ask.kind in ("statement", "wish", "unknown", "chore") for word in ask.words]
        everything = [word for clause in parts for word in clause.words]
        healer = _first_claim(told, self.symptoms)
        editor = current if current and not current.read_only else self.coder

        if order := first.get("change"):
            chosen = self._for_change(order, everything, healer, current)
            mends = bool(order.owner and order.owner.symptoms) and self._about(_object(order.words)) is None
            return Route(chosen, True, bool(chosen.symptoms) or (mends and bool(healer)))
        if "go" in first:
            return Route(healer or editor, True, bool(healer))
        if reads := [ask for ask in asks if ask.kind == "read"]:
            reader = self._for_reading(reads, everything, current)
            wished = "wish" in first and reader is self.researcher and asks.index(first["wish"]) > asks.index(reads[0])
            if not (wished or "unknown" in first or "chore" in first):
                return Route(reader, False, False)
        subject = self._about(everything)
        expert = subject if subject is not self.coder else None
        if (chore := first.get("chore")) and chore.owner:
            owner = chore.owner if chore.owner is not self.coder else None
            return Route(expert or owner or healer or editor, False, False)
        if not (told and "wish" in first):
            healer = healer or _first_claim([w for part in clauses(pasted) for w in part.words], self.symptoms)
        if healer and not ("wish" in first and subject is self.coder and asks[0].kind == "wish"):
            chosen = expert or healer
            return Route(chosen, True, bool(chosen.symptoms))
        return Route(expert or editor, "wish" in first, False)

    def _understand(self, clause: Clause, before: _Ask | None) -> _Ask:
        words, requested = _bare(clause.words)
        if not words:
            return _Ask("statement", None, words)
        if producer := self._producer(words):
            return _Ask("read", producer, words)
        if requested and words[0].endswith("ing"):
            stem = words[0][:-3]
            words = [next((w for w in (stem, f"{stem}e", stem[:-1]) if w in self.openings), words[0]), *words[1:]]
        verb, length = opening(words, self.openings)
        if opening(words, _GO_AHEADS)[1] > length:
            return _Ask("go", None, words)
        owner, rest = self.openings.get(verb), words[length:]
        if owner and owner is not self.researcher and not requested and _is_subject(rest):
            owner = None
        if owner and owner.read_only:
            return _Ask("read", owner, words)
        # In "how do I add and remove users?", the second verb is still part of the question.
        inside = before and before.kind == "read" and (clause.asks or "how" in before.words)
        if before and inside and not requested and _OBJECTS.isdisjoint(set(words[1:2]) - ARTICLES):
            return before
        if owner:
            return _Ask("chore" if verb in owner.chores else "change", owner, rest)
        if any(opening(words[start:], _WISHES)[1] for start in range(len(words))):
            return _Ask("wish", None, words)
        if clause.asks and "what about" in " ".join(clause.words):
            return _Ask("read", self.researcher, clause.words)
        is_verb = words[0] not in _NOT_VERBS and not words[0].endswith(("ing", "ed", "ly", "s"))
        commands = is_verb and (requested or (words[1:2] and words[1] in _OBJECTS))
        return _Ask("unknown" if commands else "statement", None, words)

    def _producer(self, words: Sequence[str]) -> Specialist | None:
        """As in "write me a short plan for ...", unless it is to be written to a file."""
        if not (length := opening(words, _PRODUCING)[1]) or any(word.endswith((".md", ".txt")) for word in words):
            return None
        wanted = []
        for word in words[length:]:
            if word in _PREPOSITIONS:
                break
            wanted.append(word)
        if {"a", "an", "me"}.isdisjoint(wanted[:2]):
            return None
        return next((each for each in self.readers if wanted[-1] in each.products), None)

    def _for_change(
        self, order: _Ask, everything: Sequence[str], healer: Specialist | None, current: Specialist | None
    ) -> Specialist:
        owner = order.owner or self.coder
        if owner is not self.coder and not owner.symptoms:
            return owner
        target = _object(order.words)
        subject = self._about(target)
        vague = not target or target[0] in _OBJECTS - ARTICLES
        if subject is None and vague:
            subject = self._about(everything)
            if owner is self.coder and subject in (None, self.coder):
                subject = healer or subject
        if owner.symptoms:
            return owner if subject in (None, self.coder) else subject or owner
        return subject or (current if current and not current.read_only and not current.symptoms else owner)

    def _for_reading(self, reads: Sequence[_Ask], everything: Sequence[str], current: Specialist | None) -> Specialist:
        if named := next((ask.owner for ask in reads if ask.owner is not self.researcher), None):
            return named
        if subject := _first_claim(everything, {topic: each for each in self.readers for topic in each.topics}):
            return subject
        follows = current and current.read_only and not _BACK_REFERENCES.isdisjoint(everything)
        return current if current and follows else self.researcher

    def _about(self, words: Sequence[str]) -> Specialist | None:
        return _first_claim(words, {topic: each for each in self.writers for topic in each.topics})


def _first_claim(words: Iterable[str], claims: Mapping[str, Specialist]) -> Specialist | None:
    """Whose phrase comes first. Plurals, parts of paths and endings such as KeyError count too."""
    forms = [next((form for form in _forms(word) if form in claims), word) for word in words]
    found = (opening(forms[start : start + MAX_PHRASE + 1], claims)[0] for start in range(len(forms)))
    return claims.get(next(filter(None, found), ""))


def _forms(word: str) -> list[str]:
    return [word, word.removesuffix("s"), *re.split("[-./]", word), word[-5:] if word.endswith("error") else word]


def _object(words: Sequence[str]) -> Sequence[str]:
    """What a verb acts on: "add a retry when the deploy fails" is about a retry."""
    return words[: next((at for at, word in enumerate(words) if at and word in _SUBORDINATE), len(words))]


def _is_subject(rest: Sequence[str]) -> bool:
    """Whether the word before these was a noun after all, as in "build fails" or "review page is blank"."""
    for word in rest[:3]:
        if word in _FINITE:
            return True
        if word in _NOT_VERBS:
            break
    return False

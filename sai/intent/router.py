"""Choosing the specialist for a request, without a model call.

Nothing here needs to be right. A reader who was only guessed at can hand over to one who edits, and a request that is
not understood is `unclear`, so that the model is asked about it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from sai.intent.questions import Certainty, certainty_of, is_foreign_question
from sai.intent.specialists import Specialist
from sai.intent.wording import ARTICLES, MAX_PHRASE, Clause, clauses, opening, own_words, phrases

_GREETINGS = phrases("hi, hello, hey, thanks, thank you, bye, goodbye")
_FILLERS = _GREETINGS | phrases("""ok, okay, now, also, just, first, next, finally, sai, well, oh, hmm, actually, maybe,
    quickly, great, good, nice, yes, no, wait, btw, or, briefly, only, instead, 1, 2, 3, quick question, sorry""")
_COURTESIES = phrases("""please, can you, could you, would you, will you, can we, could we, lets, i want you to,
    i need you to, id like you to, we need to, we should, you should, help me, try to, how about, what about, why not,
    why dont you, is it possible to, would it be possible to, do you mind, i think""")
_GOALS = phrases("i want to, i need to, id like to, i would like to, we want to, im trying to")
_GO_AHEADS = phrases("do it, do that, do this, do so, do both, do step, do option, go ahead, go for it, proceed")
_WISHES = phrases("i want, i need, id like, we need, we want, needs, should, shouldnt, must, would be nice")
_PRODUCING = phrases("write, make, create, draft, give, do, come up with, prepare, i need, i want, id like, can i get")
_PREPOSITIONS = phrases("for, to, of, on, about, with, from, in, into, before, that")
_SUBORDINATE = phrases("what, where, why, how, which, when, if, that, because, while, after, before, unless")
_QUERYING = phrases("what, where, why, how, which, who, difference, right")
_FINITE = phrases(
    "is, are, was, isnt, has, does, doesnt, dont, wont, keeps, fails, crashes, returns, gives, needs, should"
)
_PRONOUNS = phrases("it, them, this, that, these, those")
_CHECKS = phrases("test, tests, suite, build, ci")
_ADDRESSES = ("ask", "have", "let", "as", "tell")

Wanted = Literal["change", "answer", "chore", "unclear"]
"""A `chore` is work that need not change a file, such as running the tests."""


class Route(NamedTuple):
    """Who takes a request, and what it seems to ask for."""

    specialist: Specialist
    wants: Wanted
    repair: bool = False
    """It asks to fix a bug, or to make tests or the build pass."""
    locked: bool = False
    """The specialist was chosen, or is beyond doubt."""
    editor: Specialist | None = None
    """Who takes over from a reader that is not locked, once it changes a file."""
    describes_a_fault: bool = False
    """It asks for nothing, and only says how something behaves."""

    @property
    def change(self) -> bool:
        """Whether it plainly asks for files to change."""
        return self.wants == "change"

    @property
    def read_only(self) -> bool:
        """Whether nothing may change."""
        return self.locked and self.specialist.read_only

    def given_to(self, specialist: Specialist) -> Route:
        """The same request, for a specialist whom the user chose."""
        return self._replace(specialist=specialist, locked=True)


class _Ask(NamedTuple):
    """What one clause asks for, whose verb it uses, and its words: for a change, only those after the verb."""

    kind: Literal["change", "goal", "read", "chore", "wish", "statement"]
    owner: Specialist | None
    words: Sequence[str]
    certainty: Certainty = "doubtful"


def route(request: str, specialists: Mapping[str, Specialist], current: Specialist | None = None) -> Route:
    """An explicit choice, then the specialists' rules, then `current`, else Coder."""
    typed, pasted = own_words(request)
    rules = _Rules(specialists, current)
    mention = re.match(r"\s*@([\w-]+)(?![\w/]|\.\w)", typed)
    if mention and (named := specialists.get(mention[1].lower())):
        return rules.route(list(clauses(typed[mention.end() :])), pasted).given_to(named)
    parts = list(clauses(typed))
    words = [word for word in _bare(parts[0].words)[0] if word not in ARTICLES] if parts else []
    # As in "ask the architect to ...".
    if len(words) > 1 and words[0] in _ADDRESSES and (named := specialists.get(words[1])):
        rest = words[3:] if words[2:3] == ["to"] else words[2:]
        found = rules.route([parts[0]._replace(words=rest), *parts[1:]], pasted)
        return found if named.read_only and found.change else found.given_to(named)
    return rules.route(parts, pasted)


class _Rules:
    def __init__(self, specialists: Mapping[str, Specialist], current: Specialist | None) -> None:
        self.coder, self.debugger, self.researcher = (specialists[name] for name in ("coder", "debugger", "researcher"))
        self.current = current
        self.editor = current if current and current.sticks and not current.read_only else self.coder
        editors = [each for each in specialists.values() if not each.read_only]
        self.readers = [each for each in specialists.values() if each.read_only]
        self.openings = {phrase: each for each in specialists.values() for phrase in each.verbs | each.chores}
        self.symptoms = {phrase: each for each in editors for phrase in each.symptoms}
        self.topics = {phrase: each for each in editors for phrase in each.topics}

    def route(self, parts: Sequence[Clause], pasted: str) -> Route:
        asks: list[_Ask] = []
        for clause in parts:
            if ask := self._understand(clause, asks[-1] if asks and clause.joined else None):
                asks.append(ask)
        everything = [word for clause in parts for word in clause.words]
        if not asks:
            return Route(self.editor, "answer" if opening(everything, _GREETINGS)[1] else "unclear")
        kinds = [ask.kind for ask in asks]
        told = [word for ask in asks if ask.kind in ("statement", "wish", "chore") for word in ask.words]
        healer = _first_claim(told, self.symptoms)
        for at, ask in enumerate(asks):
            # "I want to add X" is an order, unless it leads up to a question.
            if ask.kind == "change" or (ask.kind == "goal" and "read" not in kinds[at:]):
                return self._change(ask, everything, healer)
        # "Why is it red? It should be blue." asks for more than an answer.
        if "read" in kinds and "chore" not in kinds and "wish" not in kinds[kinds.index("read") :]:
            return self._reading(asks, everything)
        if "wish" not in kinds:
            healer = healer or _first_claim([word for part in clauses(pasted) for word in part.words], self.symptoms)
        return self._without_order(asks, everything, healer)

    def _understand(self, clause: Clause, before: _Ask | None) -> _Ask | None:
        words, is_request = _bare(clause.words)
        if not words or words == ["it"]:  # "it" is what stands for a quotation
            return None
        if producer := self._producer(words):
            return _Ask("read", producer, words, "certain")
        verb, length = self._verb(words)
        if opening(words, _GO_AHEADS)[1] > length:
            return _Ask("change", None, ())
        owner, rest = self.openings.get(verb), words[length:]
        # In "how do I add and remove users?", the second verb is still part of the question.
        continues = before and before.kind == "read" and (clause.asks or "how" in before.words)
        if continues and not is_request and _PRONOUNS.isdisjoint(words[1:2]):
            return before
        if owner and owner.read_only:
            return self._for_reader(owner, clause._replace(words=list(words)), rest)
        # The verb is a noun in "build fails".
        if owner and (is_request or _FINITE.isdisjoint(rest[:1])):
            if verb in owner.chores:
                return _Ask("chore", owner, rest)
            return _Ask("goal" if opening(clause.words, _GOALS)[1] else "change", owner, rest)
        seeks_a_fact = clause.asks and not is_request and not _QUERYING.isdisjoint(words)
        if seeks_a_fact or is_foreign_question(clause):
            return _Ask("read", self.researcher, words, "likely")
        is_wish = any(opening(words[start:], _WISHES)[1] for start in range(len(words)))
        return _Ask("wish" if is_wish else "statement", None, words)

    def _for_reader(self, reader: Specialist, clause: Clause, rest: Sequence[str]) -> _Ask:
        """Its opening may be a noun, as in "search is slow"."""
        certainty = certainty_of(clause, rest, reader.products)
        may_be_noun = not clause.asks and certainty != "certain" and _QUERYING.isdisjoint(clause.words[:3])
        if may_be_noun and not _FINITE.isdisjoint(_until(rest, _SUBORDINATE)):
            return _Ask("statement", None, clause.words)
        return _Ask("read", reader, clause.words, certainty)

    def _verb(self, words: Sequence[str]) -> tuple[str, int]:
        """The clause's opening phrase, which may have a gap, as "break ... down" has."""
        gapped = next((phrase for word in words[1:] if (phrase := f"{words[0]} ... {word}") in self.openings), None)
        return (gapped, 1) if gapped else opening(words, self.openings)

    def _producer(self, words: Sequence[str]) -> Specialist | None:
        """As in "write me a short plan for ...", unless it is to be written to a file."""
        length = opening(words, _PRODUCING)[1]
        if not length or any(word.endswith((".md", ".txt")) for word in words):
            return None
        wanted = _until(words[length:], _PREPOSITIONS)
        if {"a", "an", "me"}.isdisjoint(wanted[:2]):
            return None
        return next((each for each in self.readers if wanted[-1] in each.products), None)

    def _change(self, order: _Ask, everything: Sequence[str], healer: Specialist | None) -> Route:
        """A specialist's own verb decides. After Coder's verbs, or Debugger's, what they act on does."""
        owner = order.owner or self.coder
        if owner is not self.coder and not owner.symptoms:
            return Route(owner, "change")
        target = _until(order.words, _SUBORDINATE)  # "add a retry when the deploy fails" is about a retry
        subject = _first_claim(target, self.topics)
        if not subject and _PRONOUNS.issuperset(target[:1]):  # "it" stands for what was said
            subject = healer or _first_claim(everything, self.topics)
        if owner.symptoms and subject in (None, self.coder):
            subject = owner
        chosen = subject or (self.coder if self.editor.symptoms and order.owner else self.editor)
        mends = bool(owner.symptoms) or not {"pass", "green"}.isdisjoint(target)
        return Route(chosen, "change", bool(chosen.symptoms) or (mends and not _CHECKS.isdisjoint(target)))

    def _reading(self, asks: Sequence[_Ask], words: Sequence[str]) -> Route:
        reads = [ask for ask in asks if ask.kind == "read"]
        reader = next((ask.owner for ask in reads if ask.owner is not self.researcher), None)
        reader = reader or _first_claim(words, {topic: each for each in self.readers for topic in each.topics})
        if not reader and self.current and self.current.read_only and not _PRONOUNS.isdisjoint(words):
            reader = self.current
        # What comes before a question is its background, but what follows it may be an order that is not understood.
        is_question = asks[-1].kind == "read" and any(ask.certainty != "doubtful" for ask in reads)
        wants: Wanted = "answer" if is_question else "unclear"
        locked = all(ask.certainty == "certain" for ask in asks)
        return Route(reader or self.researcher, wants, locked=locked, editor=self.coder)

    def _without_order(self, asks: Sequence[_Ask], words: Sequence[str], healer: Specialist | None) -> Route:
        subject = _first_claim(words, self.topics)
        expert = None if subject is self.coder else subject
        chore = next((ask for ask in asks if ask.kind == "chore"), None)
        if chore:
            owner = None if chore.owner is self.coder else chore.owner
            return Route(expert or owner or healer or self.editor, "chore")
        if healer and asks[0].kind != "wish":
            chosen = expert or healer
            return Route(chosen, "change", bool(chosen.symptoms) or not _CHECKS.isdisjoint(words))
        # Describing how a thing behaves, and asking nothing, is how most bugs are reported.
        describes = asks[0].kind == "statement" and not self.current and not _FINITE.isdisjoint(words)
        chosen = expert or (self.debugger if describes else self.editor)
        return Route(chosen, "unclear", describes_a_fault=describes and bool(chosen.symptoms))


def _bare(words: Sequence[str]) -> tuple[Sequence[str], bool]:
    """Without fillers and courtesies, and whether those made it a request."""
    is_request = False
    while True:
        courtesy = opening(words, _COURTESIES)[1] or opening(words, _GOALS)[1]
        skipped = courtesy or opening(words, _FILLERS)[1]
        if not skipped:
            return words, is_request
        words, is_request = words[skipped:], is_request or bool(courtesy)


def _first_claim(words: Sequence[str], claims: Mapping[str, Specialist]) -> Specialist | None:
    """Whose phrase comes first. Plurals, parts of paths and endings such as KeyError count too."""
    singular = [word if word.endswith("ss") else word.removesuffix("s") for word in words]
    for start, word in enumerate(words):
        longest = max(opening(each[start : start + MAX_PHRASE + 1], claims)[0] for each in (words, singular))
        for form in (longest, *re.split(r"[-./]|(?=error$|exception$)", word)):
            if form in claims:
                return claims[form]
    return None


def _until(words: Sequence[str], stops: frozenset[str]) -> Sequence[str]:
    """The words before the first of `stops` that follows another word."""
    return words[: next((at for at, word in enumerate(words) if at and word in stops), len(words))]

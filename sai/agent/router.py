"""Choosing the specialist for a request, without a model call.

A read-only specialist is chosen only when a clause asks for reading and none might ask for more.
Whatever is not understood goes to one who can edit: that costs a little focus, where the reverse strands the request.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from sai.agent.specialists import Specialist
from sai.agent.wording import ARTICLES, MAX_PHRASE, Clause, clauses, opening, own_words, phrases

_FILLERS = phrases("""ok, okay, now, also, just, first, next, finally, hey, hi, hello, sai, well, oh, hmm, um,
    actually, maybe, quickly, kindly, great, cool, good, nice, thanks, thank you, right, alright, yes, yeah, yep,
    sure, no, wait, btw, or, carefully, briefly, simply, only, afterwards, after that, if so, if not, otherwise,
    instead, 1, 2, 3, quick question, question, out of curiosity, perfect, sorry, really, thoroughly, possibly,
    perhaps, again""")
_REQUESTS = phrases("""please, can you, could you, would you, will you, can u, could u, can we, could we, lets,
    let us, i want you to, i need you to, id like you to, i would like you to, i want to, i need to, id like to,
    we need to, i would like to, we want to, we should, you should, you can, you could, need to, help me, help me to,
    try to, would you mind, do you mind, mind, how about, why not, why dont you, why dont we, any chance you could,
    is there any chance you could, is there any chance you can, is there chance you could, is there way you can,
    is there any way you can, im trying to, i am trying to, trying to, were trying to, time to, any chance you can,
    is it possible to, would it be possible to, are you able to, do you think you could, gotta, is there way to,
    is there any way to, is there any way you could, i was wondering if you could, i wonder if you could, go ahead,
    feel free to, we have to, i think, be able to, what about, what if you, shall we, wanna, i wanna, want to,
    can we get, can we have, could we get, could we have, is it possible for you to, i asked you to, i told you to,
    are you going to, would you be able to""")
_GO_AHEADS = phrases("""do it, do that, do this, do so, do them, do those, do both, do same, do step, do option,
    do first, do second, do rest, do what, go ahead, go for it, go with, proceed, make it so, make it happen,
    sounds good""")
_WISHES = phrases("""i want, i need, id like, i would like, we need, we want, need, needs, should, shouldnt, must,
    would be nice, would be great, id love, has to, ought to, would be good, would help, would love, would like,
    what i want, what i need, what id like, what we want, what we need""")
_PRODUCING = phrases("""write, write up, make, create, draft, give, do, come up with, put together, prepare, need,
    i need, i want, we need, id like, i would like, draw up, provide, produce, lay out, work out, sketch, get, want,
    like, run, perform, can i get, could i get, can i have""")
_QUESTIONS = phrases("what, whats, wat, where, wheres, wher, why, how, hows, which, who, should, will, would, did")
_SUBORDINATE = _QUESTIONS | phrases("when, whenever, if, that, because, while, after, before, unless")
_PREPOSITIONS = phrases("for, to, of, on, about, with, from, in, before, that, first, at, as, like, without")
_FINITE = phrases("""is, are, was, were, isnt, arent, has, hasnt, does, doesnt, dont, didnt, wont, cant, keeps, fails,
    failed, crashes, breaks, broke, throws, returns, gives, hangs, takes, looks, seems, shows, needs, should,
    stopped""")
_OBJECTS = ARTICLES | phrases(
    "it, them, this, that, these, those, everything, any, anything, whatever, each, both, every"
)
_NOT_VERBS = (
    _SUBORDINATE | _PREPOSITIONS | _FINITE | _OBJECTS
    | phrases("""i, im, ive, id, we, you, its, thats, theres, heres, not, never, especially, mainly, mostly, since,
    given, whether, focus, ignore, skip, assume, consider, be, once, until, got, see, per, into, over, than""")
)  # fmt: skip
_BACK_REFERENCES = phrases("""it, that, those, them, you, your, step, option, more, point, about, first, second, last,
    if, would, instead""")
_SUBJECTS = phrases("it, its, this, every, users, nothing") | {"the", "my", "our"}
_ONLY_VERBS = phrases("""explain, describe, summarize, summarise, clarify, elaborate, understand, propose, analyze,
    analyse, weigh, assess, critique, brainstorm,
    discuss, explore, eli5, grep, anything, any, tradeoffs, pros, difference""")
_MANNERS = phrases("""instead, rather than, too, as well, by default, automatically, whenever, on every, on each,
    at startup, on startup, first, from env, from environment, from stdin, as user, as they,
    in utc, on page, case-insensitively, lazily, only once, in parallel, in chunks, in batches, above, below,
    next to, table, page, menu, sidebar, dashboard, footer, screen, dropdown, before saving, before storing""")
_DENIALS = phrases("isnt, is not, are not, does not, did not, will not, was not, has not")
_SOUGHT = phrases("bug, bugs, error, errors, exception, exceptions, leaks, race")
_CHECKS = phrases("test, tests, suite, build, ci")
_ADDRESSES = ("ask", "have", "let", "use", "get", "as", "tell")


class Route(NamedTuple):
    specialist: Specialist
    change: bool
    """It asks for files to change."""
    repair: bool
    """It asks to fix a bug, or to make tests or the build pass."""


class _Ask(NamedTuple):
    """What one clause asks for, whose verb it uses, and the words after the verb."""

    kind: Literal["change", "goal", "go", "read", "glance", "chore", "unknown", "wish", "statement"]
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
        self.coder, self.debugger, self.researcher = (specialists[name] for name in ("coder", "debugger", "researcher"))
        self.writers = [each for each in specialists.values() if not each.read_only]
        self.readers = [each for each in specialists.values() if each.read_only]
        self.openings = {phrase: each for each in specialists.values() for phrase in each.verbs | each.chores}
        self.symptoms = {phrase: each for each in self.writers for phrase in each.symptoms}

    def route(self, parts: Sequence[Clause], pasted: str, current: Specialist | None) -> Route:
        asks: list[_Ask] = []
        for clause in parts:
            asks.append(self._understand(clause, asks[-1] if asks and clause.joined else None))
        kinds = [ask.kind for ask in asks]
        everything = [word for clause in parts for word in clause.words]
        told = [word for ask in asks if ask.kind in ("statement", "wish", "unknown", "chore") for word in ask.words]
        healer = _first_claim(told, self.symptoms)
        editor = current if current and not current.read_only else self.coder

        for at, ask in enumerate(asks):
            # "I want to add X" is an order, unless it leads up to a question.
            if ask.kind == "change" or (ask.kind == "goal" and "read" not in kinds[at:]):
                return self._change(ask, everything, healer, editor)
        if "go" in kinds:
            return Route(healer or editor, True, bool(healer))
        asks_to_read = "read" in kinds or ("glance" in kinds and not healer and kinds[-1] != "statement")
        if asks_to_read and (reader := self._reader(asks, everything, current)):
            return Route(reader, False, False)

        subject = self._about(everything)
        expert = None if subject is self.coder else subject
        if chore := next((ask for ask in asks if ask.kind == "chore"), None):
            owner = None if chore.owner is self.coder else chore.owner
            return Route(expert or owner or healer or editor, False, False)
        if "wish" not in kinds:
            healer = healer or _first_claim([word for part in clauses(pasted) for word in part.words], self.symptoms)
        if healer and not (kinds[:1] == ["wish"] and (subject is self.coder or "should" not in everything)):
            chosen = expert or healer
            return Route(chosen, True, bool(chosen.symptoms) or not _CHECKS.isdisjoint(everything))
        # Describing how a thing behaves, and asking nothing, is how most bugs are reported.
        describes = any(ask.words[3:] and (ask.words[0] in _SUBJECTS or set(ask.words) & _FINITE) for ask in asks)
        suspect = self.debugger if describes and set(kinds) == {"statement"} and not current else None
        return Route(expert or suspect or editor, "wish" in kinds, False)

    def _understand(self, clause: Clause, before: _Ask | None) -> _Ask:
        words, requested = _bare(clause.words)
        if not words:
            return _Ask("glance" if clause.asks and "right" in clause.words else "statement", self.researcher, words)
        meant = next((word for word in _readings(words[0], requested) if word in self.openings), words[0])
        words = [meant, *words[1:]]
        if words[0] in _PREPOSITIONS or words[0] in ("if", "after"):  # as in "in models.py add an index"
            words = next(
                (words[at:] for at in range(2, len(words) - 1) if self._starts_order(words[at : at + 2])), words
            )
        if producer := self._producer(words):
            return _Ask("read", producer, words)
        verb, length = self._verb(words)
        if opening(words, _GO_AHEADS)[1] > length:
            return _Ask("go", None, words)
        owner, rest = self.openings.get(verb), words[length:]
        if length == 1 and words[0] not in _NOT_VERBS and not requested and _is_subject(rest):
            owner = None
        if owner and owner.read_only:
            if doubt := self._doubt(clause._replace(words=words), rest, requested, owner):
                return doubt
            return _Ask("glance" if verb in owner.chores else "read", owner, words)
        # In "how do I add and remove users?", the second verb is still part of the question.
        inside = before and before.kind == "read" and (clause.asks or "how" in before.words)
        if before and inside and not requested and {"it", "them", "that", "any", "what"}.isdisjoint(words[1:2]):
            return before
        if owner:
            is_goal = (
                requested
                and "you" not in clause.words
                and not {"want", "need", "like", "trying"}.isdisjoint(clause.words[:4])
            )
            return _Ask("chore" if verb in owner.chores else "goal" if is_goal else "change", owner, rest)
        if clause.asks and not requested and not {*_QUESTIONS, "or", "right"}.isdisjoint(words):
            return _Ask("read", self.researcher, words)
        if any(opening(words[start:], _WISHES)[1] for start in range(len(words))):
            return _Ask("wish", None, words)
        if clause.asks and (
            clause.words[:2] == ["what", "about"] or (words[0] in _NOT_VERBS and not words[3:] and not requested)
        ):
            return _Ask("glance", self.researcher, clause.words)
        is_verb = words[0] not in _NOT_VERBS and not words[0].endswith(("ing", "ed", "ly", "s"))
        commands = is_verb and (requested or (words[1:2] and words[1] in _OBJECTS))
        return _Ask("unknown" if commands else "statement", None, words)

    def _doubt(self, clause: Clause, rest: Sequence[str], requested: bool, reader: Specialist) -> _Ask | None:
        """What else a clause may mean that opens with a reader's word."""
        words, target = clause.words, _object(rest)
        wants_more = words[0] == "can" and (words[-1] in ("too", "well", "instead") or "also" in words)
        if wants_more or (not clause.asks and opening(words, _WISHES)[1] and words[0] != "should"):
            return _Ask("wish", None, words)
        # "does not start on Windows", "we're dropping IE", "a prune command, which deletes snapshots"
        relates = clause.joined and words[0] in ("which", "who") and "".join(words[1:2]).endswith("s")
        we_are = words[0] == "were" and "".join(words[1:2]) not in _NOT_VERBS | {"there"}
        if not clause.asks and (opening(words, _DENIALS)[1] or relates or we_are):
            return _Ask("statement", None, words)
        is_question = words[0] in _NOT_VERBS or words[0] in ("do", "can", "could", "have") or words[1:2] == ["me"]
        if is_question or not target or target[0] in _SUBORDINATE:
            return None
        if words[0] not in _ONLY_VERBS:
            if not requested and target[0] not in _OBJECTS and self._is_report(rest):
                return _Ask("statement", None, words)
            manners = (opening(target[at:], _MANNERS)[1] for at in range(1, len(target)))
            if words[0] not in reader.products and any(manners):
                return _Ask("unknown", None, words)  # what the program is to do: "read the port from the environment"
        place = self._place(target)
        if reader is self.researcher and place and "readme" in place.topics:
            return _Ask("chore", place, rest)  # "explain it in a comment"
        return None

    def _is_report(self, rest: Sequence[str]) -> bool:
        """Whether a verb may be among these words, so that the one before is a noun: "review form loses its text"."""
        own = _object(rest)
        told = takewhile(lambda word: word != "for", own)  # what follows "for" is sought, and no complaint
        if not _FINITE.isdisjoint(own) or _first_claim([word for word in told if word not in _SOUGHT], self.symptoms):
            return True
        if len(list(takewhile(lambda word: word not in _NOT_VERBS, rest))) > 1 and rest[4:]:
            return True  # An order this long would have an article.
        pairs = takewhile(lambda pair: pair[0] not in _NOT_VERBS, pairwise(rest))
        return any(word.endswith("s") and after not in ("in", "of", "to", "for", "that") for word, after in pairs)

    def _place(self, target: Sequence[str]) -> Specialist | None:
        """Whose ground the work is to be put in."""
        starts = [at + 1 for at, word in enumerate(target) if word in ("to", "in", "into")]
        return self._about([word for at in starts for word in target[at : at + 3]])

    def _starts_order(self, pair: Sequence[str]) -> bool:
        return pair[0] in self.openings and (pair[0] in _QUESTIONS or pair[1] in _OBJECTS)

    def _verb(self, words: Sequence[str]) -> tuple[str, int]:
        """The clause's opening phrase, which may have a gap, as "break ... down" has."""
        gapped = next((phrase for word in words[1:] if (phrase := f"{words[0]} ... {word}") in self.openings), None)
        return (gapped, 1) if gapped else opening(words, self.openings)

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

    def _change(self, order: _Ask, everything: Sequence[str], healer: Specialist | None, editor: Specialist) -> Route:
        """A specialist's own verb decides. After Coder's verbs, or a mender's, what they act on does."""
        owner = order.owner or self.coder
        if owner is not self.coder and not owner.symptoms:
            return Route(owner, True, False)
        target = _object(order.words)
        place = self._place(target)
        subject = place if place and place is not self.coder and not place.symptoms else self._about(target)
        if subject is None and (not target or target[0] in _OBJECTS - ARTICLES):  # "it" stands for what was said
            subject = self._about(everything)
            subject = healer if healer and subject in (None, self.coder) else subject
        if owner.symptoms and subject is self.coder:
            subject = owner
        chosen = subject or (owner if owner.symptoms or editor.symptoms else editor)
        mends = bool(owner.symptoms) or not {"pass", "green"}.isdisjoint(target)
        return Route(chosen, True, bool(chosen.symptoms) or (mends and not _CHECKS.isdisjoint(target)))

    def _reader(self, asks: Sequence[_Ask], words: Sequence[str], current: Specialist | None) -> Specialist | None:
        """None if some clause might want more than reading."""
        kinds = [ask.kind for ask in asks]
        if "unknown" in kinds or "chore" in kinds:
            return None
        if named := next((ask.owner for ask in asks if ask.kind == "read" and ask.owner is not self.researcher), None):
            return named
        if subject := _first_claim(words, {topic: each for each in self.readers for topic in each.topics}):
            return subject
        if "wish" in kinds[kinds.index("read") if "read" in kinds else 0 :]:  # "Why is it red? It should be blue."
            return None
        follows = "read" not in kinds or not _BACK_REFERENCES.isdisjoint(words)
        return current if current and current.read_only and follows else self.researcher

    def _about(self, words: Sequence[str]) -> Specialist | None:
        return _first_claim(words, {topic: each for each in self.writers for topic in each.topics})


def _readings(word: str, requested: bool) -> list[str]:
    """The verbs that `word` may stand for: "mind adding", or a slip of two letters."""
    stems = [f"{word[:-3]}e", word[:-3], word[:-4]] if requested and word.endswith("ing") else []
    slips = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(min(len(word), 12) - 1)]
    return [word, *stems, *(() if word in _NOT_VERBS else slips)]


def _first_claim(words: Sequence[str], claims: Mapping[str, Specialist]) -> Specialist | None:
    """Whose phrase comes first. Plurals, parts of paths and endings such as KeyError count too."""
    singular = [word if word.endswith("ss") else word.removesuffix("s") for word in words]
    for start, word in enumerate(words):
        longest = max(opening(each[start : start + MAX_PHRASE + 1], claims)[0] for each in (words, singular))
        for form in (longest, *re.split(r"[-./]|(?=error$|exception$)", word)):
            if form in claims:
                return claims[form]
    return None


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

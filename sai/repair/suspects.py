"""Ranking definitions by how likely each is to hold the fault.

Suspicion starts at the frames of each failure and flows, thinning, to whatever they name. Where a traced run
has rated the lines, that counts for more.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache

from sai.code.sources import Place, Source, Sources
from sai.repair.clues import Frame, Heat, frames_in, stems

MOST_FOLLOWED = 120
MOST_NAMESAKES = 30
ONWARD = 0.6
"""The share that passes from a function to the only one that it calls."""
OUTWARD = 0.6
"""The share of each frame, against the next one in."""
SHARPNESS = 8
"""The power to which heat is raised, so that one hot line outweighs many warm ones."""

_NAME = re.compile(
    r"""
    # Text in which no name counts is matched first: docstrings, strings other than f-strings, and comments.
    (?s: " " " .*? " " " | ' ' ' .*? ' ' ' | /\*\* .*? \*/ )
    | (?<!f) (?: " (?:\\.|[^"\\\n])* " | ' (?:\\.|[^'\\\n])* ' )
    | (?:\#|^\s*//) .*
    | ( (?:\.|::|->)? [A-Za-z_]\w* (?: (?:\.|::|->) [A-Za-z_]\w* )* )  # cart.total, Cart::total or ->total
    """,
    re.VERBOSE | re.MULTILINE,
)
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "constructor")
_BUILT_IN_METHODS = frozenset(dir(str) + dir(list) + dir(dict) + dir(set))
# Methods that Python calls for a piece of syntax.
_IMPLICIT = {
    "eq ne": "==|!=|Equal", "lt gt le ge": " [<>]=? ", "getitem missing": r"\w\[", "setitem": r"\] = ",
    "delitem": "del ", "contains": r" in |In\(", "iter next": r"for |list\(", "len": r"len\(", "str": r"str\(",
    "repr": r"repr\(", "hash": r"hash\(", "add radd": r" \+", "sub rsub": " -", "mul": r" \*", "enter exit": "with ",
    "call": r"\(",
}  # fmt: skip


class Ranking:
    """The suspicion that each definition has gathered. `hottest` has the likeliest line of each, after a traced run."""

    def __init__(self, sources: Sources, is_test: Callable[[str], bool]) -> None:
        self.sources = sources
        self.is_test = cache(is_test)
        self.scores: dict[Place, float] = {}
        self.hottest: dict[Place, int] = {}
        self._pending: dict[Place, float] = {}
        self._lines: dict[Place, set[int]] = {}
        self._topic: set[str] = set()
        self._types: set[str] = set()
        self._home: Source | None = None
        self._failing = self._failing_lines = ""

    def add(self, place: Place, weight: float) -> None:
        """Make a place more suspect."""
        self._home = self._home or place.source
        self.scores[place] = self.scores.get(place, 0) + weight
        self._pending[place] = self._pending.get(place, 0) + weight

    def add_failure(self, stack: list[Frame], weight: float) -> None:
        """Share `weight` among the frames of one failure, the innermost first."""
        self._home = self._home or stack[-1].place.source
        depth = 0
        for place, line in stack:
            self._lines.setdefault(place, set()).add(line)
            self._types.add(place.about.owner)
            if self.in_test(place):
                self.add(place, weight * OUTWARD ** min(depth, 2))
                self._failing += place.text
                self._failing_lines += place.source.lines[line - 1]
                self._topic |= stems(place.about.name) - {"test"}
                subject = re.sub(r"^[tT]est_?", "", place.about.name)
                self._share(self._program(self.sources.anywhere(self._home, subject)), weight / 2)
                self._share(_setup_of(place), weight / 2)
            else:
                self.add(place, 1.5 * weight * OUTWARD**depth)
                depth += 1

    def in_test(self, place: Place) -> bool:
        """Rust keeps tests in the file that they test."""
        return self.is_test(place.source.path) or place.about.owner == "tests"

    def ranked(self, heat: Heat) -> list[Place]:
        """Follow the names in the suspects so far, and return all that was reached, likeliest first."""
        self._add_namesakes()
        followed: set[Place] = set()
        while len(followed) < MOST_FOLLOWED:
            waiting = [each for each in self._pending if each not in followed]
            if not waiting:
                break
            place = max(waiting, key=self._pending.__getitem__)
            followed.add(place)
            links = list(self._links(place))
            onward = self._pending.pop(place) * (1 if self.in_test(place) or place.about.kind == "type" else ONWARD)
            crowd = math.sqrt(max(1, sum(weight for _, weight in links)))
            for targets, weight in links:
                self._share(targets, onward * weight / crowd)
        by_name = {place: score * self._prior(place) for place, score in self.scores.items()}
        floor = max((score for place, score in by_name.items() if not self.in_test(place)), default=1) / 10
        hot = self._heat_of_places(heat)
        return sorted(
            by_name | hot, key=lambda each: (-hot.get(each, 0) * (by_name.get(each, 0) + floor), -by_name.get(each, 0))
        )

    def _heat_of_places(self, heat: Heat) -> dict[Place, float]:
        places: dict[Place, float] = {}
        for (place, line), value in sorted(frames_in(heat, self.sources), key=lambda each: -each[1]):
            places[place] = places.get(place, 0) + value**SHARPNESS
            self.hottest.setdefault(place, line)
        return places

    def _add_namesakes(self) -> None:
        """Code reached through a table or a visitor is named in no call, but often shares a word with the test."""
        sources = self.sources.nearby(self._home) if self._home and self._topic else []
        names: dict[str, list[tuple[Source, str]]] = {}
        for source in (each for each in sources if not self.is_test(each.path)):
            for name in sorted(source.words):
                for part in stems(name) & self._topic:
                    names.setdefault(part, []).append((source, name))
        for _, found in sorted(names.items()):
            if len(found) <= MOST_NAMESAKES:
                places = [each for pair in found for each in self.sources.named(*pair) if each.about.kind == "function"]
                self._share(self._program(places), 0.3 / math.sqrt(len(self._topic)))

    def _share(self, places: list[Place], weight: float) -> None:
        for place in places:
            self.add(place, weight / len(places))

    def _program(self, places: list[Place]) -> list[Place]:
        return [each for each in places if not self.in_test(each)]

    def _prior(self, place: Place) -> float:
        """A fault is likelier in more code, and in code that shares words with the failing test's name."""
        if place.about.kind == "type":
            return 0.05
        size = min(150, sum(bool(found[1]) for found in _NAME.finditer(place.text)))
        parts = stems(place.about.name)
        kinship = len(parts & self._topic) / max(len(parts), 1)
        only_stores = place.about.kind == "variable" or place.about.name in _CONSTRUCTORS
        return math.sqrt(size) * (1 + 2 * kinship) * (0.3 if only_stores and place not in self._lines else 1)

    def _links(self, place: Place) -> Iterator[tuple[list[Place], float]]:
        """What each name in it may stand for, and how much that name matters."""
        about, text = place.about, place.text
        if about.kind == "type":
            yield from self._members(place)
            text = about.signature
        failed = self._lines.get(place, ())
        weights: dict[str, float] = {}
        line, offset = about.start, 0
        for found in _NAME.finditer(text):
            line, offset = line + text.count("\n", offset, found.start()), found.start()
            if found[1] and not (found[1] == about.name and line == about.line):
                weight = max((_nearness(line, each) for each in failed), default=1)
                weights[found[1]] = max(weight, weights.get(found[1], 0))
        links: dict[tuple[Place, ...], float] = {}
        for chain, weight in weights.items():
            for targets, certainty in self._meanings(place, re.split(r"\.|::|->", chain)):
                key = tuple(each for each in targets if each != place)
                if key:
                    links[key] = max(links.get(key, 0), weight * certainty * self._rarity(place, key[0]))
        yield from ((list(targets), weight) for targets, weight in links.items())

    def _rarity(self, place: Place, target: Place) -> float:
        """What many passing tests use is probably sound."""
        if not self.in_test(place) or self.in_test(target):
            return 1
        name = target.about.name
        return 1 / (1 + math.log(max(1, place.source.text.count(name) / max(1, self._failing.count(name)))))

    def _members(self, place: Place) -> Iterator[tuple[list[Place], float]]:
        source, about = place
        members = [Place(source, each) for each in source.definitions if each.owner == about.full_name]
        weights = dict.fromkeys((*_CONSTRUCTORS, about.name), 0.7)
        for names, syntax in _IMPLICIT.items():
            weight = 0.4 if re.search(syntax, self._failing) else 0.1
            if re.search(syntax, self._failing_lines):
                weight = 1
            weights |= {f"__{name}__": weight for name in names.split()}
        for member in members:
            yield [member], weights.get(member.about.name, 0.3 if stems(member.about.name) & self._topic else 0.05)

    def _meanings(self, place: Place, chain: list[str]) -> Iterator[tuple[list[Place], float]]:
        """For `a.b.c`: what each part may be, and how sure that is. There are no types to go by, only names."""
        found, attributes = self._through_modules(place.source, chain)
        first = chain[0]
        if not found and any(local == first for local, _, _ in place.source.imports):
            return  # It belongs to a library.
        if not found and first:
            found = self._unimported(place, first)
        self._types.update(each.about.name for each in found if each.about.kind == "type")
        yield found, 0.3 if attributes else 1
        owners = [place.about.owner] if first in ("self", "cls", "this") else [each.about.name for each in found]
        for name in attributes:
            members = [each for each in self._anywhere(place, name) if each.about.owner or not each.source.is_python]
            ordinary = name in _BUILT_IN_METHODS
            own = [each for each in members if each.about.owner in owners]
            if own:
                yield own, 1
            elif known := [each for each in members if each.about.owner in self._types]:
                yield known, 0.4 if ordinary and not self.in_test(place) else 1
            else:
                yield members, 0.1 if ordinary else 0.8
            owners = []

    def _through_modules(self, source: Source, chain: list[str]) -> tuple[list[Place], list[str]]:
        """The first definition that the chain reaches, and the attributes after it."""
        found: list[Place] | Source = []
        length = len(chain)
        while length and not (found := self.sources.lookup(source, ".".join(chain[:length]))):
            length -= 1
        attributes = chain[max(length, 1) :]
        while isinstance(found, Source):
            if not attributes:
                return [], []
            name = attributes.pop(0)
            found = self.sources.lookup(found, name) or self._program(self.sources.anywhere(found, name))[:1]
        return found, attributes

    def _unimported(self, place: Place, name: str) -> list[Place]:
        """In Python that can only be a fixture; Go, C, Java and Rust see the files around them."""
        if not place.source.is_python:
            return [each for each in self._anywhere(place, name) if each.about.kind != "variable" or name.isupper()]
        if self.in_test(place) and name in place.about.signature:
            return [each for each in self.sources.anywhere(place.source, name) if "fixture" in each.text][:1]
        return []

    def _anywhere(self, place: Place, name: str) -> list[Place]:
        found = self.sources.anywhere(self._home or place.source, name)
        return [each for each in found if each.source is place.source or not self.in_test(each)]


def _setup_of(test: Place) -> list[Place]:
    """What its class prepares for it."""
    owner = test.about.name if test.about.kind == "type" else test.about.owner
    siblings = [each for each in test.source.definitions if owner and each.owner == owner]
    return [Place(test.source, each) for each in siblings if each.kind == "variable" or "setup" in each.name.lower()]


def _nearness(line: int, failed: int) -> float:
    """How much a name on this line matters, when the run failed on that one."""
    if line == failed:
        return 1
    if line > failed:  # It never ran.
        return 0.1
    return 0.3 + 0.4 / (failed - line)

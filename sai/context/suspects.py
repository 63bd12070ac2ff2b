"""Ranking definitions by how likely each is to hold the fault.

Suspicion starts at the frames of each failure and flows, thinning, to whatever they name.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache

from sai.context.clues import Frame
from sai.context.sources import Place, Source, Sources

MOST_FOLLOWED = 120
ONWARD = 0.6
"""The share that passes from a function to the only one that it calls."""
OUTWARD = 0.6
"""The share of each frame, against the next one in."""

_NAME = re.compile(
    r"""(?s:\"\"\".*?\"\"\"|'''.*?'''|/\*\*.*?\*/)|(?<!f)(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|(?:#|^\s*//).*"""
    r"|((?:\.|::|->)?[A-Za-z_]\w*(?:(?:\.|::|->)[A-Za-z_]\w*)*)",
    re.MULTILINE,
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
    def __init__(self, sources: Sources, is_test: Callable[[str], bool]) -> None:
        self.sources = sources
        self.is_test = cache(is_test)
        self.scores: dict[Place, float] = {}
        self._pending: dict[Place, float] = {}
        self._lines: dict[Place, set[int]] = {}
        self._topic: set[str] = set()
        self._types: set[str] = set()
        self._home: Source | None = None
        self._failing = ""

    def add(self, place: Place, weight: float) -> None:
        self._home = self._home or place.source
        self.scores[place] = self.scores.get(place, 0) + weight
        self._pending[place] = self._pending.get(place, 0) + weight

    def add_failure(self, stack: list[Frame], weight: float) -> None:
        self._home = self._home or stack[-1].place.source
        depth = 0
        for place, line in stack:
            self._lines.setdefault(place, set()).add(line)
            self._types.add(place.about.owner)
            if self.in_test(place):
                self.add(place, weight * OUTWARD ** min(depth, 2))
                self._failing += place.text
                self._topic |= _parts(place.about.name) - {"test"}
                subject = re.sub(r"^[tT]est_?", "", place.about.name)
                self._share(self._program(self.sources.anywhere(self._home, subject)), weight / 2)
            else:
                self.add(place, 1.5 * weight * OUTWARD**depth)
                depth += 1

    def in_test(self, place: Place) -> bool:
        """Rust keeps tests in the file that they test."""
        return self.is_test(place.source.path) or place.about.owner == "tests"

    def ranked(self) -> list[Place]:
        followed: set[Place] = set()
        while len(followed) < MOST_FOLLOWED and (waiting := [each for each in self._pending if each not in followed]):
            place = max(waiting, key=self._pending.__getitem__)
            followed.add(place)
            links = list(self._links(place))
            onward = self._pending.pop(place) * (1 if self.in_test(place) or place.about.kind == "type" else ONWARD)
            crowd = max(1, sum(weight for _, weight in links)) ** 0.5
            for targets, weight in links:
                self._share(targets, onward * weight / crowd)
        return sorted(self.scores, key=lambda place: -self.scores[place] * self._prior(place))

    def _share(self, places: list[Place], weight: float) -> None:
        for place in places:
            self.add(place, weight / len(places))

    def _program(self, places: list[Place]) -> list[Place]:
        return [each for each in places if not self.in_test(each)]

    def _prior(self, place: Place) -> float:
        """A fault is likelier in more code, and in code that shares words with the failing test's name."""
        if place.about.kind == "type":
            return 0.05
        size = sum(bool(found[1]) for found in _NAME.finditer(place.text))
        parts = _parts(place.about.name)
        kinship = len(parts & self._topic) / max(len(parts), 1)
        return (
            min(size, 60) ** 0.5
            * (1 + 2 * kinship)
            * (1 if place.about.kind == "function" or place in self._lines else 0.3)
        )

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
                # Lines after the one that failed never ran.
                weight = max(
                    (1 if line == each else 0.3 + 0.4 / (each - line) if line < each else 0.1 for each in failed),
                    default=1,
                )
                weights[found[1]] = max(weight, weights.get(found[1], 0))
        links: dict[tuple[Place, ...], float] = {}
        for chain, weight in weights.items():
            for targets, certainty in self._meanings(place, re.split(r"\.|::|->", chain)):
                if key := tuple(each for each in targets if each != place):
                    links[key] = max(links.get(key, 0), weight * certainty * self._rarity(place, key[0]))
        yield from ((list(targets), weight) for targets, weight in links.items())

    def _rarity(self, place: Place, target: Place) -> float:
        """What many passing tests use is probably sound."""
        if not self.in_test(place) or self.in_test(target):
            return 1
        name = target.about.name
        return 1 / (1 + 0.5 * math.log(max(1, place.source.text.count(name) / max(1, self._failing.count(name)))))

    def _members(self, place: Place) -> Iterator[tuple[list[Place], float]]:
        source, about = place
        members = [Place(source, each) for each in source.definitions if each.owner == about.full_name]
        used = [
            f"__{name}__"
            for names, syntax in _IMPLICIT.items()
            if re.search(syntax, self._failing)
            for name in names.split()
        ]
        for member in members:
            name = member.about.name
            yield (
                [member],
                0.7
                if name in (*_CONSTRUCTORS, about.name)
                else 0.4
                if name in used
                else 0.3
                if _parts(name) & self._topic
                else 0.05,
            )

    def _meanings(self, place: Place, chain: list[str]) -> Iterator[tuple[list[Place], float]]:
        source, about = place
        first, *attributes = chain
        found = self.sources.lookup(source, first) if first else []
        for length in range(len(chain), 1, -1):
            if isinstance(module := self.sources.lookup(source, ".".join(chain[:length])), Source):
                found, attributes = module, chain[length:]
                break
        while isinstance(found, Source) and attributes:
            name = attributes.pop(0)
            found = self.sources.lookup(found, name) or self._program(self.sources.anywhere(found, name))[:1]
        if isinstance(found, Source):
            return
        if not found and source.is_python:
            if any(local == first for local, _, _ in source.imports):
                return  # It belongs to a library.
            if self.in_test(place) and first in about.signature and first not in ("", "self"):
                found = [each for each in self.sources.anywhere(source, first) if "fixture" in each.text][:1]
        elif not found and first:
            found = [
                each
                for each in self.sources.anywhere(self._home or source, first)
                if each.about.kind != "variable" or first.isupper()
            ]
        self._types.update(each.about.name for each in found if each.about.kind == "type")
        yield found, 0.3 if attributes else 1
        for index, name in enumerate(attributes):
            members = [
                each
                for each in self.sources.anywhere(self._home or source, name)
                if (each.about.owner or not source.is_python) and (each.source is source or not self.in_test(each))
            ]
            owners = [about.owner] if first in ("self", "cls", "this") else [each.about.name for each in found]
            if index == 0 and (own := [each for each in members if each.about.owner in owners]):
                yield own, 1
            elif known := [each for each in members if each.about.owner in self._types]:
                yield known, 0.4 if name in _BUILT_IN_METHODS and not self.in_test(place) else 1
            else:
                yield members, 0.1 if name in _BUILT_IN_METHODS else 0.8


def _parts(name: str) -> set[str]:
    """The stems of the words in `parseDates` or `parse_dates`."""
    return {word.lower().removesuffix("s")[:5] for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}

"""Some of a suite's tests."""

from collections.abc import Collection
from typing import NamedTuple

from sai.checks.cases import Case
from sai.checks.files import is_within

MAX_SELECTED = 300
"""More names or places than these would not fit a command line."""


class Selection(NamedTuple):
    """The tests that have one of `names` and lie in one of `places`. Where either is empty, any will do."""

    names: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    """Files or folders, relative to the project."""

    @classmethod
    def of(cls, names: Collection[str] = (), places: Collection[str] = ()) -> Selection:
        """At least these. What cannot be put to a runner is left open."""
        return cls(_usable(names), _usable(places))

    @classmethod
    def of_cases(cls, cases: Collection[Case]) -> Selection:
        """At least these tests of an earlier run."""
        return cls.of({case.name for case in cases}, {case.place for case in cases})

    @property
    def is_partial(self) -> bool:
        """Whether it can leave any test out."""
        return bool(self.names or self.places)

    def holds(self, case: Case) -> bool:
        """Whether this test is among them."""
        return (not self.names or case.name in self.names) and self.holds_place(case.place)

    def includes(self, other: Selection) -> bool:
        """Whether a run of these is sure to run all of the other's."""
        pairs = (self.names, other.names), (self.places, other.places)
        return all(not own or (others and set(others) <= set(own)) for own, others in pairs)

    def holds_place(self, place: str) -> bool:
        """Whether tests in this file or folder can be among them."""
        return not self.places or any(is_within(place, each) or is_within(each, place) for each in self.places)


EVERYTHING = Selection()


def _usable(words: Collection[str]) -> tuple[str, ...]:
    fits = len(words) <= MAX_SELECTED and all(word and "\n" not in word for word in words)
    return tuple(sorted(set(words))) if fits else ()

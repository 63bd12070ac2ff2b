"""The outcome of one test, in the same form for every runner."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Status = Literal["passed", "skipped", "unfinished", "failed", "unloaded"]
"""`unfinished`: the run ended during the test. `unloaded`: a file, package or suite could not be imported or built."""

_WORST_LAST: tuple[Status, ...] = ("unfinished", "skipped", "passed", "failed", "unloaded")


class Case(NamedTuple):
    """One test, or one set of a test's parameters."""

    id: str
    status: Status
    place: str = ""
    """Its file, or else the narrowest folder known to hold it. Relative to the project, whose root is ""."""
    name: str = ""
    """Its function's name, or its title, as the source spells it. Empty for what is not a single test."""
    message: str = ""
    parameters: str = ""
    """The end of `id` that tells it from the other cases of its function."""

    @property
    def is_red(self) -> bool:
        """Whether it failed, in any way."""
        return self.status not in ("passed", "skipped")

    @property
    def function(self) -> str:
        """The id that it shares with the other cases of its function."""
        return self.id.removesuffix(self.parameters)

    def fails_like(self, other: Case) -> bool:
        """Whether both give the same error. Numbers do not count, since they may be lines, times or addresses."""
        return self.status == other.status and _errors(self.message) == _errors(other.message)


def _errors(message: str) -> list[str]:
    lines = re.findall(r"(?m)^E .*|^\S*(?:Error|Exception)\b.*", message) or message.strip().split("\n")[:1]
    return [re.sub(r"0x\w+|\d+", "", line) for line in lines]


def merged(cases: Iterable[Case]) -> dict[str, Case]:
    """By id. A test may be reported many times, as for each of its subtests, and then a failure outweighs a pass."""
    found: dict[str, Case] = {}
    for case in cases:
        known = found.get(case.id)
        if not known or _WORST_LAST.index(case.status) > _WORST_LAST.index(known.status):
            found[case.id] = case
    return found

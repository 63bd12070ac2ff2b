"""Runs a check with no sandbox too, and tells how the two runs differ. Only the user can ask for this."""

import os
from contextlib import closing
from typing import NamedTuple

from sai.checks.run import CheckRun, run_check
from sai.core.grants import Grant, Grants
from sai.core.policy import Policy
from sai.core.text import one_line
from sai.sandbox.obstacles import Obstacle
from sai.sandbox.sandbox import Access, Sandbox


class Difference(NamedTuple):
    """One test that fared differently. `cause` is None where sai knows of none."""

    test: str
    inside: str
    outside: str
    message: str
    cause: Obstacle | None

    def __str__(self) -> str:
        why = f"because {self.cause}" if self.cause else f"for no cause that sai knows: {self.message or 'no message'}"
        return f"{self.test} {self.inside} inside and {self.outside} outside, {why}"


async def run_outside(inside: CheckRun, policy: Policy, timeout: float) -> CheckRun:
    """The same suite in the real folder, with all of the user's rights and variables."""
    everything = Grants([Grant("env", name) for name in os.environ], lambda: policy.grants.provider_keys)
    with closing(Sandbox(Policy(policy.root, grants=everything), enabled=False)) as unconfined:
        return await run_check(unconfined, inside.suite, Access(write=True), timeout, ())


def differences(inside: CheckRun, outside: CheckRun) -> list[Difference]:
    """Where one run could not name its tests, the command as a whole stands for them."""
    if inside.problem != outside.problem or not inside.cases.keys() & outside.cases.keys():
        here, there = _ending(inside), _ending(outside)
        return [] if here == there else [_difference(str(inside.suite), here, there, inside.log, inside)]
    found = []
    for test in sorted(inside.cases.keys() | outside.cases.keys()):
        case, other = inside.cases.get(test), outside.cases.get(test)
        here, there = (each.status if each else "did not run" for each in (case, other))
        if here != there:
            found.append(_difference(test, here, there, case.message if case else "", inside))
    return found


def _ending(run: CheckRun) -> str:
    if run.problem:
        return f"gave no result ({run.problem})"
    return "passed" if run.passed else "failed"


def _difference(test: str, here: str, there: str, message: str, inside: CheckRun) -> Difference:
    likeliest = sorted(inside.obstacles, key=lambda each: (each.explains(message), each.decides), reverse=True)
    last_line = one_line(message.strip().rpartition("\n")[2])
    return Difference(test, here, there, last_line, likeliest[0] if likeliest else None)

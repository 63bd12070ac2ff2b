"""What a verdict is made from, and how several checks' verdicts add up to one."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sai.core.events import Check, Proof

FEEDBACK_LIMIT = 4000
SHOWN_LIMIT = 1200
"""Characters of the failure that go to the user."""


def _no_targets(failing: frozenset[str]) -> frozenset[str]:
    return frozenset()


class Aim(NamedTuple):
    """What the request seems to be for. It can make a verdict stricter, and never milder."""

    repair: bool = False
    targets: Callable[[frozenset[str]], frozenset[str]] = _no_targets
    """Which of these failing tests it is plainly about."""
    mentions: tuple[str, ...] = ()
    """Its words that may name a test, or a file of tests. Those are run first."""


class Verdict(NamedTuple):
    """`blamed` means exit code 3, and `undecided` 6. `feedback` is for the model, and empty unless `blamed`."""

    check: Check
    blamed: bool = False
    feedback: str = ""
    undecided: bool = False
    lacks_proof: bool = False
    """It is undecided only because proof is required, and there is none."""

    @property
    def accepts(self) -> bool:
        """Whether the work may count as done."""
        return not (self.blamed or self.undecided)

    def noting(self, *notes: str) -> Verdict:
        """The same, with more said in its detail."""
        detail = "; ".join(filter(None, [self.check.detail, *notes]))
        return self._replace(check=self.check._replace(detail=detail))


def undecided(command: str | None, why: str, failure: str = "") -> Verdict:
    """sai should have judged the work, and could not."""
    return Verdict(Check(command, "unverified", why, failure=failure), undecided=True)


def as_one_line(commands: Sequence[str]) -> str | None:
    """Several checks as one line that a shell can run. None if there are none."""
    if len(commands) > 1:  # A change of folder must not hold for the next.
        commands = [f"({each})" if each.startswith("cd ") else each for each in commands]
    return "; ".join(commands) or None


def sum_of(verdicts: Sequence[Verdict]) -> Verdict:
    """The status of the worst, with what all of them found."""
    if len(verdicts) == 1:
        return verdicts[0]
    ranked = sorted(verdicts, key=_severity, reverse=True)
    checks = [verdict.check for verdict in ranked]
    commands = [each.check.command for each in verdicts if each.check.command]
    proofs = [check.proof for check in checks if check.proof]
    details = dict.fromkeys(check.detail for check in checks if check.detail)
    check = Check(
        command=as_one_line(commands),
        status=checks[0].status,
        detail="; ".join(details),
        already_failing=_union([check.already_failing for check in checks]),
        flaky=_union([check.flaky for check in checks]),
        changed_tests=_union([check.changed_tests for check in checks]),
        failure=checks[0].failure,
        proof=Proof(_union([proof.red_to_green for proof in proofs])) if proofs else None,
    )
    feedback = "\n\n".join(verdict.feedback for verdict in ranked if verdict.feedback)
    return Verdict(check, ranked[0].blamed, feedback, ranked[0].undecided)


def _severity(verdict: Verdict) -> tuple[bool, bool, int]:
    # An excused failure outranks a pass, which outranks a part that has no tests.
    return verdict.blamed, verdict.undecided, ("unverified", "passed", "failed", "weakened").index(verdict.check.status)


def _union(groups: Sequence[Collection[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for group in groups for name in group}))

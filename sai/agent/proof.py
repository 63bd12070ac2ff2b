"""Asking the model for a test that shows that its change works."""

from sai.agent.assignment import Assignment
from sai.checks.verdict import Verdict
from sai.code.languages import is_code
from sai.code.test_files import is_test_path

TEST_FIRST = (
    "If no test fails because of this fault, first add one that does, and then fix it. "
    "Leave the test out only if none could show the fault."
)
PROOF_REQUIRED = "This work counts only with a test that fails without it and passes with it."
NO_PROOF = (
    "No test fails without your change, so nothing shows that it works. Add a test that fails on the old code and "
    "passes on the new. If no test could, say why. Then give your whole answer again."
)


def advice_on_proof(assignment: Assignment) -> str:
    """For the first message. Where a test is known to fail, that will be the proof."""
    verifier = assignment.verifier
    if not (verifier and _can_be_asked(assignment)) or assignment.briefing.failure:
        return ""
    if _is_about_a_fault(assignment) and verifier.command:
        return TEST_FIRST
    return PROOF_REQUIRED if verifier.rules.require_proof and assignment.wants_change else ""


def wants_proof(assignment: Assignment, verdict: Verdict) -> bool:
    """Whether this work should go back for a test: proof is required, or it is a fix that nothing shows to work."""
    if not (_can_be_asked(assignment) and assignment.has_changes):
        return False
    if verdict.lacks_proof:
        return True
    check = verdict.check
    is_unproved = verdict.accepts and check.proof and not check.proof.red_to_green
    if not (is_unproved and _is_about_a_fault(assignment)):
        return False
    # A broken build, or a command that names no tests, goes from red to green as a whole.
    if assignment.briefing.failure and not check.already_failing:
        return False
    paths = [change.path for change in assignment.workspace.changes()]
    return any(is_code(path) and not is_test_path(path) for path in paths)


def _is_about_a_fault(assignment: Assignment) -> bool:
    """Many bugs are reported by describing them, with no order to fix anything."""
    return assignment.is_repair or assignment.route.describes_a_fault


def _can_be_asked(assignment: Assignment) -> bool:
    """A small model is kept to one thing at a time, and a subagent's work is proved as a part of its parent's."""
    return assignment.is_judged and assignment.gate.may_edit and not assignment.briefing.small

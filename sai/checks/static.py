"""The verdicts that need no test: whether changed files still parse, and what linters and builds newly find."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from sai.checks.files import Files
from sai.checks.linters import new_findings
from sai.checks.runners.base import Suite
from sai.checks.runners.python import interpreter
from sai.checks.summary import some
from sai.checks.trials import Trials
from sai.checks.verdict import FEEDBACK_LIMIT, SHOWN_LIMIT, Verdict, undecided
from sai.code.languages import JAVASCRIPT, PYTHON, C, suffix_of
from sai.code.outline import syntax_error
from sai.code.test_files import is_test_path
from sai.core.events import Check
from sai.core.text import counted, head_and_tail
from sai.core.threads import in_thread
from sai.workspace.changes import Change

_ALLOWS_COMMENTS = re.compile(r"(^|/)(\.|[jt]sconfig)[^/]*(/[^/]*)?\.json$")
_COMPILE = "import sys; compile(open(sys.argv[1], 'rb').read(), sys.argv[1], 'exec')"


async def lint(trials: Trials, linter: Suite, limit: float) -> Verdict | None:
    """None if the tool turns out not to be installed."""
    now, command = await trials.run(linter, limit), str(linter)
    if now.passed:
        return Verdict(Check(command, "passed"))
    if now.timed_out:
        return undecided(command, f"`{command}`: {now.problem}")
    changes = trials.workspace.changes()
    before = await trials.baseline(linter, limit)
    if now.problem and before.problem:
        return None
    changed = [change.path for change in changes]
    # A compiler that is given a new file's name fails on the old project for want of it.
    is_for_new_file = any(not change.before and change.path in linter.command for change in changes)
    findings = None if before.passed else new_findings(before.log, now.log, changed)
    if findings is None and (before.passed or is_for_new_file):
        text, detail = now.summary(FEEDBACK_LIMIT), f"`{command}` fails"
    elif findings:
        text, detail = "\n".join(findings), f"{counted(len(findings), 'new finding')} of `{command}`"
    else:
        return Verdict(Check(command, "passed", f"`{command}` fails as it did before"))
    check = Check(command, "failed", detail, failure=head_and_tail(text, SHOWN_LIMIT))
    return Verdict(check, True, f"`{command}` finds this since your change:\n{head_and_tail(text, FEEDBACK_LIMIT)}")


async def parse(trials: Trials, compiled: frozenset[str], limit: float) -> Verdict | None:
    """None if all is well. `compiled` are the suffixes of the code that a real compiler has just accepted."""
    changes = [each for each in trials.workspace.changes() if suffix_of(each.path) not in compiled | C]
    errors = await in_thread(_new_syntax_errors, changes)
    for path in list(errors):
        # The project's own interpreter may be newer than sai's parsers.
        if (second := _second_opinion(trials, path)) and (await trials.run(second, limit)).passed:
            del errors[path]
    if not errors:
        return None
    text = "\n".join(f"{path}: {error}" for path, error in errors.items())
    check = Check(None, "failed", f"{some(errors)} does not parse", failure=head_and_tail(text, SHOWN_LIMIT))
    return Verdict(check, True, f"This does not parse:\n{head_and_tail(text, FEEDBACK_LIMIT)}")


def _new_syntax_errors(changes: Sequence[Change]) -> dict[str, str]:
    errors = {}
    for change in changes:
        path, old, new = change.path, change.old_text(), change.new_text()
        # A fixture may be broken on purpose, and a test that is broken fails its suite.
        if not new or is_test_path(path) or _ALLOWS_COMMENTS.search(path):
            continue
        error = syntax_error(path, new)
        was_broken = error and old and syntax_error(path, old)
        if error and not was_broken:
            errors[path] = error
    return errors


def _second_opinion(trials: Trials, path: str) -> Suite | None:
    folder, name = posixpath.split(path)
    if suffix_of(path) in PYTHON:
        python = interpreter(Files(trials.workspace.root), folder)[0]
        return Suite(f"{python} {shlex.join(['-c', _COMPILE, name])}", folder, has_tests=False)
    if suffix_of(path) in JAVASCRIPT and path.endswith("js"):
        return Suite(shlex.join(["node", "--check", f"./{name}"]), folder, has_tests=False)
    return None

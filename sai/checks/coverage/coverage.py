"""The part of a proof that says which changed statements no test ran."""

import re
from collections.abc import Hashable, Sequence

from sai.checks.coverage.inference import must_have_run
from sai.checks.files import Files
from sai.checks.run import CheckRun
from sai.checks.summary import some
from sai.checks.tampering import program_modules
from sai.checks.trials import Trials
from sai.code.languages import is_code
from sai.code.test_files import is_test_path
from sai.core.errors import ToolError
from sai.core.events import Proof
from sai.core.generated import is_generated
from sai.core.threads import in_thread
from sai.workspace.changes import Change
lazy from sai.checks.coverage.marked_runs import MarkedRuns
lazy from sai.checks.coverage.marking import language_of
lazy from sai.checks.coverage.search import Search

MAX_FILES = 500
_NOT_THE_PROGRAM = re.compile(
    r"""
    .*\.(pyi|d\.[cm]?ts)                                            # only types
    | (.*/)?([^/]+\.config|\.[^/]+rc)\.[cm]?[jt]s                   # vite.config.ts, .eslintrc.js
    | setup\.py | (.*/)?noxfile\.py | docs?/(.*/)?conf\.py
    | (.*/)?(node_modules|vendor|dist)/.*
    """,
    re.VERBOSE,
)


class Coverage:
    """For one request. The same files are never searched twice."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.workspace = trials.workspace
        self._known: dict[Hashable, Proof] = {}

    async def added_to(self, proof: Proof, runs: Sequence[CheckRun], limit: float, thorough: bool) -> Proof:
        """`runs` are those of the verdict, on the files as they are. `thorough` allows a slow suite to run again."""
        key = self.workspace.fingerprint(), proof, thorough
        if key not in self._known:
            try:
                self._known[key] = await self._find(proof, [run for run in runs if not run.problem], limit, thorough)
            except (ToolError, OSError) as error:
                return proof._replace(why_unknown=str(error))
        return self._known[key]

    async def _find(self, proof: Proof, runs: Sequence[CheckRun], limit: float, thorough: bool) -> Proof:
        program = await in_thread(self._changes_to_the_program)
        code = list(filter(_has_statements, program))
        if not code:
            return proof._replace(unexercised=())
        files = Files.now(self.workspace)
        places = {run.cases[test].place for run in runs for test in proof.red_to_green if test in run.cases}
        if await in_thread(must_have_run, program, map(files.text, places)):
            return proof._replace(unexercised=(), statements=1)
        return await self._search(code, proof, runs, limit, thorough)

    async def _search(
        self, code: Sequence[Change], proof: Proof, runs: Sequence[CheckRun], limit: float, thorough: bool
    ) -> Proof:
        foreign = [change.path for change in code if not language_of(change.path)]
        if foreign:
            return proof._replace(why_unknown=f"sai cannot follow the language of {some(foreign)}")
        if len(code) > MAX_FILES:
            return proof._replace(why_unknown=f"more than {MAX_FILES} source files changed")
        async with MarkedRuns.open(self.trials) as marked_runs:
            return await Search(marked_runs, runs, proof, limit).result(code, thorough)

    def _changes_to_the_program(self) -> list[Change]:
        changes = self.workspace.changes()
        only_named_like_tests = program_modules(self.workspace, changes)
        return [each for each in changes if not is_test_path(each.path) or each.path in only_named_like_tests]


def _has_statements(change: Change) -> bool:
    """Whether it leaves a source file that someone wrote for the program."""
    if not (change.after and change.after.kind == "file" and is_code(change.path)):
        return False
    return not _NOT_THE_PROGRAM.fullmatch(change.path) and not is_generated(change.path, change.new_text() or "")

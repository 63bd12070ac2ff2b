"""Repairs with a small model: short fresh attempts at one function, each judged by the check and undone if it fails.

After an error such a model mostly rambles or repeats itself, so no attempt sees another. They differ in how they ask,
because the model often copies a bug that it is shown, yet writes the function correctly from its description.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sai.checks.run import CheckRun
from sai.checks.test_files import is_test_path
from sai.checks.verifier import Verifier
from sai.context.evidence import Excerpt, gather, render
from sai.core.events import Emit, Notice
from sai.core.messages import Message, Prompt
from sai.core.text import head_and_tail, paragraphs
from sai.tools.code_blocks import without_body
from sai.workspace.mark import Mark
from sai.workspace.workspace import Workspace

EVIDENCE_LIMIT = 3000
FAILURE_LIMIT = 600
_SYSTEM_PROMPT = "You are an expert programmer."
_BARE = "in one code block, with no docstring and no comments"


class _Style(NamedTuple):
    ask: str
    shows_body: bool = True


_FIX = _Style("`{name}` has a bug. Fix it. Reply with only the code of `{name}`, " + _BARE + ".")
_REWRITE = _Style("Write the body of `{name}`. Reply with only the code of `{name}`, " + _BARE + ".", False)
_DIAGNOSE = _Style(
    "There is a bug, probably in `{name}`. Say in one sentence which line is wrong and why. "
    "Then give the corrected function " + _BARE + "."
)
_STYLES = (_FIX, _REWRITE, _DIAGNOSE, _REWRITE, _DIAGNOSE, _REWRITE, _REWRITE, _DIAGNOSE, _REWRITE, _FIX)
_SUSPECT_RANKS = (0, 0, 1, 0, 2, 1, 0, 3, 1, 2, 0, 4, 0, 1)
"""Which suspect each attempt works on."""


class Attempts:
    def __init__(
        self, workspace: Workspace, verifier: Verifier, request: str, instructions: str, failure: CheckRun, emit: Emit
    ) -> None:
        self.workspace = workspace
        self.verifier = verifier
        self.request = request
        self.system_prompt = paragraphs(_SYSTEM_PROMPT, head_and_tail(instructions, EVIDENCE_LIMIT))
        self.emit = emit
        self.made = 0
        self.kept: list[str] = []
        self._start_from(failure)

    def _start_from(self, failure: CheckRun) -> None:
        self.failure = failure
        found = gather(self.workspace, failure.output, self.request, EVIDENCE_LIMIT, is_test_path)
        self.suspects = [each for each in found if not each.is_test]
        self._tests = [each for each in found if each.is_test]
        self._tries: Counter[int] = Counter()
        self._also_failed: list[str] = []
        self._mark = Mark(self.workspace)

    @property
    def paths(self) -> list[str]:
        """The suspects' files, that of the attempt under way first."""
        return list(dict.fromkeys(each.path for each in (self._suspect, *self.suspects)))

    @property
    def _rank(self) -> int:
        return _SUSPECT_RANKS[self._tries.total()] % len(self.suspects)

    @property
    def _suspect(self) -> Excerpt:
        return self.suspects[self._rank]

    def prompt(self) -> Prompt:
        suspect, tries = self._suspect, self._tries[self._rank]
        style = _STYLES[tries % len(_STYLES)]
        blanked = (
            None if style.shows_body or not suspect.focus else without_body(suspect.path, suspect.text, suspect.focus)
        )
        if not style.shows_body and blanked is None:
            style = _DIAGNOSE
        failure = self.failure.summary(FAILURE_LIMIT)
        if blanked:
            examples = "\n".join(dict.fromkeys([*_assertions(failure), *self._also_failed]))
            parts = [render([suspect._replace(text=blanked)]), examples and f"This must hold:\n{examples}"]
        else:
            parts = [render([suspect]), f"The check fails:\n{failure}"]
        parts += [f"The task: {self.request}", style.ask.format(name=suspect.focus or suspect.path)]
        return Prompt(
            self.system_prompt,
            [Message("user", paragraphs(*parts))],
            temperature=0.2 if tries < 2 else 0.8,
            max_tokens=300 + len(suspect.text) // 3,
            stop=["\n```\n"],
        )

    async def judge(self, edited: bool) -> str | None:
        """Keep or take back the attempt just made. Returns the answer once there is no more to try."""
        self.made += 1
        # A wrong fix often loops for ever, so it gets little more time than the check is known to need.
        limit = self.failure.seconds * (1 if self.failure.timed_out else 4) + 3
        run = await self.verifier.run(limit) if edited else None
        if run and (run.passed or (run.failing and run.failing < self.failure.failing and not run.problem)):
            self.kept += [change.path for change in self._mark.changes()]
            self._mark = Mark(self.workspace)
            if run.passed or not (await self.verifier.judge(self.request, True, set(), limit)).blamed:
                return f"Fixed in {', '.join(dict.fromkeys(self.kept))}, at attempt {self.made}."
            self._start_from(run)
            await self.emit(Notice("check", "Fewer tests fail, so that change stays."))
        else:
            self.take_back()
            self._tries[self._rank] += 1
            self._also_failed += _assertions(run.summary(FAILURE_LIMIT)) if run else []
            outcome = "did not pass, and was taken back" if run else "changed nothing"
            await self.emit(Notice("check", f"Attempt {self.made} {outcome}."))
        if not self.suspects or self._tries.total() == len(_SUSPECT_RANKS):
            return f"{self.made} attempts did not make the check pass. Try a stronger model, or say where the fault is."
        return None

    def take_back(self) -> None:
        self.workspace.revert(self._mark.changes())


def _assertions(failure: str) -> Sequence[str]:
    return re.findall(r"(?m)^[\s>]*((?:self\.)?(?:assert|expect\().*)$", failure)

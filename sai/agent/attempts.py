"""Repairs with a small model: short fresh attempts at one function, each judged by the check and undone if it fails.

After an error such a model mostly rambles or repeats itself, so no attempt sees another. They differ in how they ask,
because the model often copies a bug that it is shown, yet writes the function correctly from its description.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sai.agent.briefing import SMALL_LIMIT, Briefing
from sai.checks.run import CheckRun
from sai.checks.test_files import is_test_path
from sai.checks.verifier import Verifier
from sai.context.evidence import Excerpt, gather, render
from sai.core.events import Notice
from sai.core.messages import Message, Prompt
from sai.core.text import head_and_tail, paragraphs
from sai.core.threads import in_thread
from sai.tools.code_blocks import without_body
from sai.workspace.mark import Mark

MAX_CODELESS = 3
FAILURE_LIMIT = 600
_SYSTEM_PROMPT = "You are an expert programmer."
_BARE = "in one code block, with no docstring and no comments."
_FIX = "`{name}` has a bug. Fix it. Reply with only the code of `{name}`, " + _BARE
_REWRITE = "Write the body of `{name}`. Reply with only the code of `{name}`, " + _BARE
_DIAGNOSE = (
    "There is a bug, probably in `{name}`. Say in one sentence which line is wrong and why. "
    "Then give the corrected function " + _BARE
)
_STYLES = (_FIX, _REWRITE, _DIAGNOSE, _REWRITE, _DIAGNOSE, _REWRITE, _REWRITE, _DIAGNOSE, _REWRITE, _FIX)
_SUSPECT_RANKS = (0, 0, 1, 0, 2, 1, 0, 3, 1, 2, 0, 4, 0, 1)
"""Which suspect each attempt works on."""


class _Suspect(NamedTuple):
    excerpt: Excerpt
    function: str | None


class Attempts:
    def __init__(self, briefing: Briefing, verifier: Verifier) -> None:
        self.workspace = verifier.workspace
        self.verifier = verifier
        self.request = briefing.request
        self.system_prompt = paragraphs(_SYSTEM_PROMPT, head_and_tail(briefing.desk.rules, SMALL_LIMIT))
        self.emit = briefing.emit
        self._start = Mark(self.workspace)
        self._made = self._codeless = 0

    async def aim_at(self, failure: CheckRun) -> bool:
        """Start on this failure, from the files as they are. False if it points to no code."""
        self._failure = failure
        self._mark = Mark(self.workspace)
        self._tries: Counter[int] = Counter()
        self._also_failed: list[str] = []
        found = await in_thread(gather, self.workspace, failure.output, self.request, SMALL_LIMIT, is_test_path)
        code = [each for each in found if not each.is_test]
        self._suspects = [_Suspect(each, function) for each in code for function in each.functions or [None]]
        return bool(self._suspects)

    @property
    def paths(self) -> list[str]:
        """The suspects' files, that of the attempt under way first."""
        return list(dict.fromkeys(each.excerpt.path for each in (self._suspects[self._rank], *self._suspects)))

    @property
    def _rank(self) -> int:
        return _SUSPECT_RANKS[self._tries.total()] % len(self._suspects)

    def prompt(self) -> Prompt:
        (excerpt, function), tries = self._suspects[self._rank], self._tries[self._rank]
        style = _STYLES[tries % len(_STYLES)]
        failure = self._failure.summary(FAILURE_LIMIT)
        if style is _REWRITE and function and (blanked := without_body(excerpt.path, excerpt.text, function)):
            examples = "\n".join(dict.fromkeys([*_assertions(failure), *self._also_failed]))
            parts = [render([excerpt._replace(text=blanked)]), examples and f"This must hold:\n{examples}"]
        else:
            style = _DIAGNOSE if style is _REWRITE else style
            parts = [render([excerpt]), f"The check fails:\n{failure}"]
        parts += [f"The task: {self.request}", style.format(name=function or excerpt.path)]
        return Prompt(
            self.system_prompt,
            [Message("user", paragraphs(*parts))],
            temperature=0.2 if tries < 2 else 0.8,
            max_tokens=300 + len(excerpt.text) // 3,
            stop=["\n```\n"],
        )

    async def judge(self, reply: str) -> str | None:
        """Keep or take back the attempt just made. Returns the answer once there is no more to try."""
        self._made += 1
        failure, edited = self._failure, bool(self._mark.changes())
        self._codeless = 0 if edited or "```" in reply else self._codeless + 1
        # A wrong fix often loops for ever, so it gets little more time than the check is known to need.
        limit = failure.seconds * (1 if failure.timed_out else 4) + 3
        run = await self.verifier.run(limit) if edited else None
        if run and (run.passed or (run.failing and run.failing < failure.failing and not run.problem)):
            if not (await self.verifier.judge(self.request, True, set(), limit)).blamed:
                return f"Fixed {', '.join(change.path for change in self._start.changes())} at attempt {self._made}."
            if not run.passed:
                await self.emit(Notice("check", "Fewer tests fail, so that change stays."))
                return None if await self.aim_at(run) else self._defeat()
        await self.take_back()
        self._tries[self._rank] += 1
        self._also_failed += _assertions(run.summary(FAILURE_LIMIT)) if run else []
        outcome = "did not pass, and was taken back" if run else "changed nothing"
        await self.emit(Notice("check", f"Attempt {self._made} {outcome}."))
        return self._defeat() if self._tries.total() == len(_SUSPECT_RANKS) or self._codeless == MAX_CODELESS else None

    async def take_back(self) -> None:
        async with self.workspace.lock:
            self.workspace.revert(changes := self._mark.changes())
        for change in changes:
            self.workspace.seen.pop(change.path, None)

    def _defeat(self) -> str:
        return f"{self._made} attempts did not make the check pass. Try a stronger model, or say where the fault is."


def _assertions(failure: str) -> Sequence[str]:
    return re.findall(r"(?m)^[\s>]*((?:self\.)?(?:assert|expect\().*)$", failure)

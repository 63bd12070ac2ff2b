"""Repairs with a small model: short attempts at one function, each judged by the check and undone if it fails.

After an error such a model mostly rambles or repeats itself, so no attempt sees another, only the assertions it broke.
"""

from collections import Counter
from itertools import chain, repeat

from sai.agent.asking import Suspect, prompt_for
from sai.agent.briefing import SMALL_LIMIT, Briefing
from sai.checks.run import CheckRun
from sai.checks.test_files import is_test_path
from sai.checks.verifier import Verifier
from sai.context.evidence import gather
from sai.context.hot_lines import hot_lines
from sai.context.suspects import Heat
from sai.core.events import Notice
from sai.core.messages import Prompt
from sai.core.text import head_and_tail, paragraphs
from sai.core.threads import in_thread
from sai.tools.code_blocks import edits_from, line_edit
from sai.workspace.mark import Mark

PATIENCE = 3
"""Attempts, after which a model that has yet to write any code is taken to have nothing to offer."""
FAILURE_LIMIT = 600
_SUSPECT_RANKS = (0, 0, 0, 1, 0, 2, 0, 1, 0, 3, 1, 2, 0, 4, 0, 1, 0, 2, 0, 0)
"""Which function each attempt works on."""
_LINE_RANKS = ((0, 1, 2, 3, 4), (0, 1, 5, 6, 2), (7, 8, 9, 3, 4), (0, 1, 10, 11, 12))
"""After a traced run, which lines are tried before each of the first few attempts at a function."""


class Attempts:
    def __init__(self, briefing: Briefing, verifier: Verifier) -> None:
        self.workspace = verifier.workspace
        self.verifier = verifier
        self.briefing = briefing
        self.emit = briefing.emit
        self._system = paragraphs("You are an expert programmer.", head_and_tail(briefing.desk.rules, SMALL_LIMIT))
        self._start = Mark(self.workspace)
        self._made = 0
        self._wrote_code = False
        self._thought: str | None = None

    async def aim_at(self, failure: CheckRun, heat: Heat) -> bool:
        """Start on this failure, from the files as they are. False if it points to no code."""
        self._failure = failure
        self._failures = [failure.summary(FAILURE_LIMIT)]
        self._mark = Mark(self.workspace)
        self._tries: Counter[Suspect] = Counter()
        self._plan = await in_thread(self._planned, failure.output, heat)
        return bool(self._plan)

    def prompt(self) -> Prompt:
        suspect = self._suspect
        prompt = prompt_for(suspect, self._tries[suspect], self.briefing.request, self._failures, self._thought)
        return prompt._replace(system=self._system)

    def edits_in(self, reply: str) -> dict[str, str]:
        """The new text of each file that the reply changes."""
        excerpt, _, line = self._suspect
        paths = list(dict.fromkeys([excerpt.path, *(each.excerpt.path for each in self._plan)]))
        lines = sorted(range(excerpt.start - 1, excerpt.end), key=lambda index: index + 1 != line)
        return edits_from(reply, self.workspace, paths) or line_edit(reply, self.workspace, excerpt.path, lines)

    async def judge(self, reply: str) -> str | None:
        """Keep or take back the attempt just made. Returns the answer once there is no more to try."""
        failure, edited = self._failure, bool(self._mark.changes())
        if self._suspect.way(self._tries[self._suspect]).first and self._thought is None and not edited:
            self._thought = reply.strip()
            return None
        self._thought = None
        self._made += 1
        self._wrote_code |= edited or "```" in reply
        # A wrong fix often loops for ever, so it gets little more time than the check is known to need.
        limit = failure.seconds * (1 if failure.timed_out else 4) + 3
        run = await self.verifier.run(limit) if edited else None
        if run and (run.passed or (run.failing and run.failing < failure.failing and not run.problem)):
            if not (await self.verifier.judge(self.briefing.request, True, set(), limit)).blamed:
                return f"Fixed {', '.join(change.path for change in self._start.changes())} at attempt {self._made}."
            if not run.passed:
                await self.emit(Notice("check", "Fewer tests fail, so that change stays."))
                return None if await self.aim_at(run, await self.briefing.trace(self.verifier, run)) else self._defeat()
        await self.take_back()
        self._tries[self._suspect] += 1
        self._failures += [run.summary(FAILURE_LIMIT)] if run else []
        outcome = "did not pass, and was taken back" if run else "changed nothing"
        await self.emit(Notice("check", f"Attempt {self._made} {outcome}."))
        hopeless = self._made == PATIENCE and not self._wrote_code
        return self._defeat() if hopeless or self._tries.total() == len(self._plan) else None

    async def take_back(self) -> None:
        async with self.workspace.lock:
            self.workspace.revert(changes := self._mark.changes())
        for change in changes:
            self.workspace.seen.pop(change.path, None)

    @property
    def _suspect(self) -> Suspect:
        return self._plan[self._tries.total()]

    def _planned(self, failure: str, heat: Heat) -> list[Suspect]:
        """What each attempt will work on."""
        found = gather(self.workspace, failure, self.briefing.request, SMALL_LIMIT, is_test_path, heat)
        functions = [Suspect(each, name) for each in found if not each.is_test for name in each.functions or (None,)]
        lines = [Suspect(each, line=line) for each, line in hot_lines(self.workspace, failure, heat, is_test_path)]
        plan = []
        for rank, line_ranks in zip(_SUSPECT_RANKS, chain(_LINE_RANKS, repeat(())), strict=False) if functions else ():
            plan += [lines[each] for each in line_ranks if each < len(lines)] + [functions[rank % len(functions)]]
        return plan

    def _defeat(self) -> str:
        return f"{self._made} attempts did not make the check pass. Try a stronger model, or say where the fault is."

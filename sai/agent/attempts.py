"""Repairs with a small model: short attempts at one function, each tried in a view, and written if it helps.

After an error such a model mostly rambles or repeats itself, so no attempt sees another, only the assertions it broke.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sai.agent.briefing import Briefing
from sai.checks.run import CheckRun
from sai.checks.verifier import Verifier
from sai.code.sources import Place, Source
from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.messages import Prompt
from sai.core.text import head_and_tail, paragraphs
from sai.core.threads import in_thread
from sai.intent.targets import aim_of
from sai.repair.asking import Suspect, prompt_for
from sai.repair.clues import Heat
from sai.repair.code_blocks import edits_from, line_edit
from sai.repair.evidence import SMALL_LIMIT
from sai.repair.schedule import schedule
from sai.tools.changing import bytes_for
from sai.workspace.mark import Mark

PATIENCE = 3
"""Attempts, after which a model that has yet to write any code is taken to have nothing to offer."""
FAILURE_LIMIT = 600


class _Trial(NamedTuple):
    """How an attempt fared in its view."""

    run: CheckRun | None
    mends_all: bool = False
    plan_for_rest: Sequence[Suspect] = ()
    """Set if it mended some of the failures, and the others lie elsewhere."""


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
        self._trial: _Trial | None = None
        self._touched: set[tuple[str, str]] = set()

    async def aim_at(self, failure: CheckRun, heat: Heat) -> bool:
        """Start on this failure, from the files as they are. False if it points to no code."""
        self._begin(failure, await self._plan_for(failure, heat))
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
        edits = edits_from(reply, self.workspace, paths) or line_edit(reply, self.workspace, excerpt.path, lines)
        self._touched = {(path, name) for path in paths if path in edits for name in self._changed(path, edits[path])}
        return edits

    async def is_worth_writing(self, edits: Mapping[str, str]) -> bool:
        """Try these new texts out. The project does not change."""
        try:
            files = {path: bytes_for(self.workspace, path, text) for path, text in edits.items()}
        except ToolError:
            return False
        # The write must not overwrite what the user saves while the check runs.
        for path in files:
            if self.workspace.tree.stat(path):
                self.workspace.mark_seen(path)
        with self.workspace.supposing(files):
            self._trial = await self._try_out()
        return self._trial.mends_all or bool(self._trial.plan_for_rest)

    async def judge(self, reply: str, written: bool) -> str | None:
        """Conclude the attempt just made. Returns the answer once there is no more to try."""
        trial, self._trial = self._trial, None
        if self._suspect.approach(self._tries[self._suspect]).first and self._thought is None and not trial:
            self._thought = reply.strip()
            return None
        self._thought = None
        self._made += 1
        self._wrote_code |= bool(trial) or "```" in reply
        if trial and written and trial.mends_all:
            return f"Fixed {', '.join(change.path for change in self._start.changes())} at attempt {self._made}."
        if trial and trial.run and written:
            await self.emit(Notice("check", "Fewer tests fail, so that change stays."))
            self._begin(trial.run, trial.plan_for_rest)
            return None
        self._tries[self._suspect] += 1
        self._failures += [trial.run.summary(FAILURE_LIMIT)] if trial and trial.run else []
        outcome = "was not written" if trial and trial.mends_all else "did not pass" if trial else "changed nothing"
        await self.emit(Notice("check", f"Attempt {self._made} {outcome}."))
        hopeless = self._made == PATIENCE and not self._wrote_code
        return self._defeat() if hopeless or self._tries.total() == len(self._plan) else None

    async def _try_out(self) -> _Trial:
        failure = self._failure
        # A wrong fix often loops for ever, so it gets little more time than the check is known to need.
        limit = failure.seconds * (1 if failure.timed_out else 4) + 3
        run = await self.verifier.run(limit)
        if not run or not (run.passed or (run.failing and run.failing < failure.failing and not run.problem)):
            return _Trial(run)
        if not (await self.verifier.judge(aim_of(self.briefing.request, True), (), limit)).blamed:
            return _Trial(run, mends_all=True)
        plan = [] if run.passed else await self._plan_for(run, await self.briefing.trace(self.verifier, run))
        # If the rest still points to the same function, the change has more likely hidden the fault than mended it.
        points_elsewhere = plan and (plan[0].excerpt.path, plan[0].function) not in self._touched
        return _Trial(run, plan_for_rest=plan if points_elsewhere else ())

    @property
    def _suspect(self) -> Suspect:
        return self._plan[self._tries.total()]

    def _begin(self, failure: CheckRun, plan: Sequence[Suspect]) -> None:
        self._failure, self._plan = failure, plan
        self._failures = [failure.summary(FAILURE_LIMIT)]
        self._tries: Counter[Suspect] = Counter()

    async def _plan_for(self, failure: CheckRun, heat: Heat) -> list[Suspect]:
        return await in_thread(schedule, self.workspace, failure.output, self.briefing.request, heat)

    def _changed(self, path: str, text: str) -> list[str]:
        """The definitions that this text would change."""
        old, new = self.workspace.read_text(path), Source(path, text)
        return [each.full_name for each in new.definitions if Place(new, each).text not in old]

    def _defeat(self) -> str:
        return f"{self._made} attempts did not make the check pass. Try a stronger model, or say where the fault is."

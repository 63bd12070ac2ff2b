"""Repairs with a small model: short attempts at one function, each tried in a view, and written if it helps.

After an error such a model mostly rambles or repeats itself, so no attempt sees another, only the assertions it broke.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, override

from sai.approval import Gate
from sai.checks.run import CheckRun
from sai.checks.verifier import Verifier
from sai.code.sources import Place, Source
from sai.context.caller import Caller
from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.messages import Message, Reply
from sai.core.text import head_and_tail, paragraphs
from sai.core.threads import in_thread
from sai.intent.targets import aim_of
from sai.loop import Guide, Next, gives_up
from sai.repair.asking import Approach, Suspect, prompt_for
from sai.repair.briefing import Briefing
from sai.repair.clues import Heat
from sai.repair.code_blocks import edits_from, line_edit
from sai.repair.evidence import SMALL_LIMIT
from sai.repair.replies import may_hold_edits, with_writes, without_tests
from sai.repair.schedule import schedule
from sai.tools.changing import bytes_for
from sai.workspace.mark import Mark

PATIENCE = 3
"""Attempts, after which a model that has yet to write any code is taken to have nothing to offer."""
FAILURE_LIMIT = 600
STEADY, VARIED = 0.2, 0.8
"""Temperatures. The same question again needs a different answer."""


class _Trial(NamedTuple):
    """How an attempt fared in its view."""

    run: CheckRun | None
    mends_all: bool = False
    plan_for_rest: Sequence[Suspect] = ()
    """Set if it mended some of the failures, and the others lie elsewhere."""


class Attempts(Guide):
    """The guide of a repair without tools. If the request goes on after its answer, `afterwards` takes over."""

    keeps_history = False

    def __init__(self, caller: Caller, briefing: Briefing, verifier: Verifier, gate: Gate, afterwards: Guide) -> None:
        self.caller = caller
        self.gate = gate
        self.afterwards = afterwards
        self.workspace = verifier.workspace
        self.verifier = verifier
        self.briefing = briefing
        self.emit = briefing.emit
        self._system = paragraphs("You are an expert programmer.", head_and_tail(briefing.rules, SMALL_LIMIT))
        self._start = Mark(self.workspace)
        self._is_over = False
        self._made = 0
        self._wrote_code = False
        self._thought: str | None = None
        self._trial: _Trial | None = None
        self._touched: set[tuple[str, str]] = set()

    async def aim_at(self, failure: CheckRun, heat: Heat) -> bool:
        """Start on this failure, from the files as they are. False if it points to no code."""
        self._begin(failure, await self._plan_for(failure, heat))
        return bool(self._plan)

    @override
    def successor(self) -> Guide:
        """Itself, until it has given an answer."""
        return self.afterwards if self._is_over else self

    @override
    def hear(self, steering: str) -> None:
        """The next attempt is given the whole request."""
        self.briefing.add_to_request(steering)

    @override
    async def ask(self) -> Reply:
        """The reply to a prompt of its own, about one suspect. The conversation is not sent."""
        suspect, approach = self._suspect, self._approach
        prompt = prompt_for(suspect, approach, self.briefing.request, self._failures, self._thought)
        temperature = VARIED if approach in self._asked[suspect] else STEADY
        reply = await self.caller.send(prompt._replace(system=self._system, temperature=temperature), self.emit)
        if not may_hold_edits(reply):
            return reply
        return await self.try_out(reply, without_tests(self._edits_in(reply.message.content)))

    async def try_out(self, reply: Reply, edits: Mapping[str, str]) -> Reply:
        """The reply, with calls that write its edits if they are worth it. Without the right to edit, none is run."""
        if edits and self.gate.may_edit and not await self._is_worth_writing(edits):
            return reply
        return with_writes(reply, edits)

    @override
    async def review(self, message: Message, results: Sequence[Message]) -> Next:
        """Go on to the next attempt, or answer with how they all went."""
        answer: str | None
        if not message.calls and gives_up(message.content):
            answer = message.content
        elif self.gate.declined:
            answer = "The change was refused, so I stopped."
        else:
            answer = await self._conclude(message.content, written=any(not each.is_error for each in results))
        self._is_over = answer is not None
        return Next(answer)

    def _edits_in(self, reply: str) -> dict[str, str]:
        """The new text of each file that the reply changes."""
        excerpt, _, line = self._suspect
        paths = list(dict.fromkeys([excerpt.path, *(each.excerpt.path for each in self._plan)]))
        lines = sorted(range(excerpt.start - 1, excerpt.end), key=lambda index: index + 1 != line)
        edits = edits_from(reply, self.workspace, paths) or line_edit(reply, self.workspace, excerpt.path, lines)
        self._touched = {(path, name) for path in paths if path in edits for name in self._changed(path, edits[path])}
        return edits

    async def _is_worth_writing(self, edits: Mapping[str, str]) -> bool:
        """Try these new texts out. The project does not change."""
        try:
            files = {path: bytes_for(self.workspace, path, text) for path, text in edits.items()}
        except ToolError:
            return False
        # The write must not overwrite what the user saves while the check runs.
        for path in files:
            if self.workspace.mode_of(path):
                self.workspace.mark_seen(path)
        with self.workspace.supposing(files):
            self._trial = await self._run_check()
        return self._trial.mends_all or bool(self._trial.plan_for_rest)

    async def _conclude(self, reply: str, written: bool) -> str | None:
        """Conclude the attempt just made. Returns the answer once there is no more to try."""
        trial, self._trial = self._trial, None
        if self._approach.first and self._thought is None and not trial:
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
        suspect, approach = self._suspect, self._approach
        self._asked[suspect].append(approach)
        if not trial:
            self._fruitless[suspect].add(approach)
        self._position += 1
        self._failures += [trial.run.summary(FAILURE_LIMIT)] if trial and trial.run else []
        await self.emit(Notice("check", f"Attempt {self._made} {_in_words(trial)}."))
        hopeless = self._made == PATIENCE and not self._wrote_code
        return self._defeat() if hopeless or self._position == len(self._plan) else None

    async def _run_check(self) -> _Trial:
        failure = self._failure
        # A wrong fix often loops for ever, so it gets little more time than the check is known to need.
        limit = failure.seconds * (1 if failure.timed_out else 4) + 3
        run = await self.verifier.run(limit, like=failure)
        fails_fewer = run and not run.problem and run.failing < failure.failing
        if not run or not (run.passed or fails_fewer):
            return _Trial(run)
        whole_limit = None if failure.only.is_partial else limit
        if not (await self.verifier.judge(aim_of(self.briefing.request, True), (), whole_limit)).blamed:
            return _Trial(run, mends_all=True)
        plan = [] if run.passed else await self._plan_for(run, await self.briefing.trace(self.verifier, run))
        # If the rest still points to the same function, the change has more likely hidden the fault than mended it.
        points_elsewhere = plan and (plan[0].excerpt.path, plan[0].function) not in self._touched
        return _Trial(run, plan_for_rest=plan if points_elsewhere else ())

    @property
    def _suspect(self) -> Suspect:
        return self._plan[self._position]

    @property
    def _approach(self) -> Approach:
        return self._suspect.approach(self._asked[self._suspect], self._fruitless[self._suspect])

    def _begin(self, failure: CheckRun, plan: Sequence[Suspect]) -> None:
        self._failure, self._plan = failure, plan
        self._failures = [failure.summary(FAILURE_LIMIT)]
        self._position = 0
        self._asked: dict[Suspect, list[Approach]] = defaultdict(list)
        self._fruitless: dict[Suspect, set[Approach]] = defaultdict(set)

    async def _plan_for(self, failure: CheckRun, heat: Heat) -> list[Suspect]:
        return await in_thread(schedule, self.workspace, failure.output, self.briefing.request, heat)

    def _changed(self, path: str, text: str) -> list[str]:
        """The definitions that this text would change."""
        old, new = self.workspace.read_text(path), Source(path, text)
        return [each.full_name for each in new.definitions if Place(new, each).text not in old]

    def _defeat(self) -> str:
        return f"{self._made} attempts did not make the check pass. Try a stronger model, or say where the fault is."


def _in_words(trial: _Trial | None) -> str:
    """How an attempt failed."""
    if not trial:
        return "changed nothing"
    return "was not written" if trial.mends_all else "did not pass"

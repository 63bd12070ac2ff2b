"""Evidence first: what the model is shown before it has asked for anything."""

import asyncio
from itertools import accumulate

from sai.checks.run import CheckRun
from sai.checks.verifier import Verifier
from sai.code.test_files import is_test_path
from sai.context.instructions import Instructions
from sai.core.events import Emit, Notice
from sai.core.text import paragraphs
from sai.core.threads import in_thread
from sai.intent.targets import aim_of
from sai.llm.llm import LLM
from sai.repair.evidence import LIMIT, SMALL_LIMIT, gather, render
from sai.workspace.workspace import Workspace
lazy from sai.code.sources import Sources
lazy from sai.repair.clues import paths_in
lazy from sai.repair.heat import can_trace, trace

SMALL_MODEL = 9e9
"""Parameters. Below this, a model is poor at driving tools and slow to read."""


class Briefing:
    """The evidence for one request. `rules` is the text of the instructions that hold in the whole project."""

    def __init__(self, workspace: Workspace, instructions: Instructions, rules: str, request: str, emit: Emit) -> None:
        self.workspace = workspace
        self.instructions = instructions
        self.rules = rules
        self.request = request
        """The user's words, with all that they have added since."""
        self.emit = emit
        self.small = False
        """The model is small, or has turned out to need the same help."""
        self.is_sized_up = asyncio.Event()
        self.failure: CheckRun | None = None
        """The check before any change, if it failed in a way that the request is about."""
        self.patience: float | None = None
        """How long that first run was given: less than the limit, since the fault may be an endless loop."""
        self.heat: dict[tuple[str, int], float] = {}
        """How suspect each path and line is, from 0 to 1, after a traced run."""
        self.paths: list[str] = []
        """The files shown, likeliest first, then any others that the request names."""

    def add_to_request(self, steering: str) -> None:
        """Take in what the user has typed meanwhile."""
        self.request = paragraphs(self.request, steering)

    async def size_up(self, llm: LLM) -> None:
        """Learn whether the model is small."""
        self.small = await is_small(llm)
        self.is_sized_up.set()

    async def first_run(self, verifier: Verifier) -> str:
        """Run the check before any change, and say how it went. It may start before the model is sized up."""
        self.patience = verifier.timeout / (15 if self.small else 5)
        run = await verifier.first_run(aim_of(self.request, repair=True), self.patience)
        await self.is_sized_up.wait()
        if not run or not run.is_broken:
            return f"`{verifier.command}` passes now." if run and run.passed else ""
        self.failure = run
        self.heat = await self.trace(verifier, run)
        scope = " in the tests that the request names" if run.only.is_partial else ""
        return f"`{verifier.command}` fails{scope}:\n{run.summary(self._limit // 3)}"

    async def trace(self, verifier: Verifier, failure: CheckRun) -> dict[tuple[str, int], float]:
        """Which lines the failure points to. Empty if the program is small enough to show, since it takes seconds."""
        if not can_trace(failure) or not await in_thread(_is_larger, self.workspace, self._limit):
            return {}
        await self.emit(Notice("check", "Tracing which lines the failing tests run"))
        return await trace(verifier.trials, failure)

    async def code(self) -> str:
        """What the failure and the request point to."""
        workspace, output = self.workspace, self.failure.output if self.failure else ""
        excerpts = await in_thread(
            gather, Sources(workspace), output, self.request, self._limit, is_test_path, self.heat
        )
        self.paths = list(dict.fromkeys(each.path for each in excerpts))
        for path in self.paths:
            workspace.mark_seen(path, "\n".join(each.text for each in excerpts if each.path == path))
        shown = paragraphs(render(excerpts), *map(self.instructions.nested_for, self.paths))
        self.paths += [path for path in paths_in(self.request) if path not in self.paths]
        return shown

    @property
    def _limit(self) -> int:
        return SMALL_LIMIT if self.small else LIMIT


async def is_small(llm: LLM) -> bool:
    """Whether the model is known to have fewer than SMALL_MODEL parameters."""
    parameters = (await llm.describe()).parameters
    return parameters is not None and parameters < SMALL_MODEL


def _is_larger(workspace: Workspace, limit: int) -> bool:
    modules = (path for path in workspace.files() if path.endswith(".py") and not is_test_path(path))
    sizes = (status.st_size for status in map(workspace.tree.stat, modules) if status)
    return any(total > limit for total in accumulate(sizes))

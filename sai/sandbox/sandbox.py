"""Runs commands for one project: confined, bounded in time and memory, and gone when sai is."""

import re
import shlex
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.core.threads import in_thread
from sai.core.view import View
from sai.sandbox.layout import Access, SandboxUnavailable
from sai.sandbox.limits import Limits
from sai.sandbox.report import Report
lazy from sai.sandbox.network.routes import Routes
lazy from sai.sandbox.obstacles import Detective, Obstacle, mentions_skips
lazy from sai.sandbox.output import uncut
lazy from sai.sandbox.runner import Run, Runner

__all__ = ["Access", "Limits", "Outcome", "Sandbox", "SandboxUnavailable", "check_command"]

MAX_JOBS = 8
MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
_PROGRESS_SECONDS = 0.25


class Outcome(NamedTuple):
    """`exit_code` is that of the last failing stage of the final pipeline. `hint` is for the model."""

    exit_code: int
    output: str
    timed_out: bool = False
    hint: str = ""
    breach: str = ""
    """The limit on disk, memory or processes that stopped it, in words."""
    report: Report | None = None


def check_command(command: str) -> None:
    """Raise ToolError for a command that no shell can be given."""
    if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise ToolError(f"A command holds no NUL and at most {MAX_COMMAND_BYTES:,} bytes; put the data in a file.")


class Sandbox:
    """Nothing is set up before the first command. Any thread or event loop may use it, also after `close`."""

    def __init__(
        self, policy: Policy, enabled: bool = True, limits: Limits | None = None, overlay: bool = True
    ) -> None:
        self.policy = policy
        self.enabled = enabled
        self.limits = limits or Limits()
        self.overlay = overlay
        self.jobs: dict[int, Run] = {}
        self._runner: Runner | None = None
        self._detective: Detective | None = None
        self._release: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._was_closed = False

    @property
    def mounts_views(self) -> bool:
        """Whether a command can be shown another folder at the project's own path."""
        return self.enabled and sys.platform == "linux"

    @property
    def leaves_nothing_behind(self) -> bool:
        """Whether tests can be stopped halfway. In a service, they would leave data for the next run to meet."""
        return self.enabled and not self.policy.grants.of("services")

    def warm_up(self) -> None:
        """Get ready for a first command in the background. That command reports whatever goes wrong."""

        def work() -> None:
            with suppress(ToolError):
                if confinement := self._set_up().confinement:
                    confinement.warm_up()

        if not (self._runner or self._was_closed):  # A timer may call this after the agent has gone.
            threading.Thread(target=work, daemon=True).start()

    async def temporary_folder(self) -> tuple[Path, str]:
        """A private folder, as sai sees it and as commands do. They can put links there."""
        runner = await self._ready()
        return Path(runner.tmp), runner.tmp_inside

    async def problem(self) -> str | None:
        """Why no command can run, with the remedy."""
        try:
            await self.run(":", Access(), 30)
        except ToolError as error:
            return str(error)
        return None

    async def run(
        self,
        command: str,
        access: Access,
        timeout: float,
        on_output: Callable[[str], Awaitable[None]] | None = None,
        limit: int = 1_000_000,
    ) -> Outcome:
        """`on_output` gets the latest output a few times a second. Past `limit` characters, both ends are kept."""
        check_command(command)
        root = str(self.policy.root)
        elsewhere = access.view if access.view and access.view.stands_apart else None
        if elsewhere:
            command = _inside(elsewhere, root, command)
        run = (await self._ready()).start(command, access, limit)
        deadline = time.monotonic() + timeout
        reported = 0
        try:
            while (left := deadline - time.monotonic()) > 0 and not await run.wait(min(left, _PROGRESS_SECONDS)):
                if on_output and run.output.size > reported:
                    reported = run.output.size
                    await on_output(run.output.latest(2000))
        finally:
            if timed_out := not run.process.ended.done():
                run.process.kill()
                # Whoever looks at the project next must find it at rest.
                await run.wait(2)
        text = run.text().replace(elsewhere.folder, root) if elsewhere else run.text()
        # One that was killed before it had started must not pass for a sandbox that cannot start.
        if not run.process.ended.done() or (timed_out and not text):
            return Outcome(124, text, timed_out=True)
        exit_code, hint = run.verdict()
        breach = run.process.ended.result().breach
        return Outcome(124 if timed_out else exit_code, text, timed_out, hint, breach, run.report)

    async def obstacles(self, outcome: Outcome, skipped: bool = False) -> list[Obstacle]:
        """What the sandbox kept from a command that failed or skipped tests. `skipped` adds to what its output says."""
        confinement = self._runner and self._runner.confinement
        if not (confinement and outcome.report):
            return []
        skipped = skipped or mentions_skips(outcome.output)
        if not (outcome.exit_code or skipped):
            return []
        self._detective = self._detective or Detective(self.policy, lambda: confinement.readable, confinement.capture)
        return await in_thread(
            self._detective.obstacles, outcome.output, bool(outcome.exit_code), skipped, outcome.report
        )

    @property
    def routes(self) -> Routes | None:
        """The ways into and out of the private network, once a command has run in the sandbox."""
        return self._runner.confinement.routes if self._runner and self._runner.confinement else None

    async def start_job(self, command: str, access: Access) -> int:
        """Start a command that goes on running, and return its number."""
        if sum(not job.process.ended.done() for job in self.jobs.values()) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running; stop one first with `kill %N`.")
        runner = await self._ready()
        if runner.confinement:
            await in_thread(runner.confinement.routes.share)
        number = len(self.jobs) + 1
        self.jobs[number] = runner.start(command, access, 0, logged=True)
        return number

    def whole_output(self, text: str) -> str:
        """All that a command printed, given the text that was kept of it."""
        return uncut(text, self._runner.tmp) if self._runner else text

    def close(self) -> None:
        """End every command and job, and delete the private /tmp."""
        with self._lock:
            self._was_closed = True
            self._release()
            self._runner = self._detective = None
            self.jobs = {}

    async def _ready(self) -> Runner:
        return self._runner or await in_thread(self._set_up)

    def _set_up(self) -> Runner:
        with self._lock:
            if not self._runner:
                self._runner = Runner(self.policy, self.enabled, self.limits, self.overlay)
                self._release = weakref.finalize(self, self._runner.close)
            return self._runner


def _inside(view: View, root: str, command: str) -> str:
    """Where a view cannot be mounted at the project's path, the command goes to the view's own."""
    steps = [f"cd {shlex.quote(view.folder)} || exit"]
    if view.python_path:
        steps.append(f"export PYTHONPATH={shlex.quote(':'.join(view.python_path))}${{PYTHONPATH:+:$PYTHONPATH}}")
    return "\n".join([*steps, re.sub(rf"{re.escape(root)}(?![\w.-])", lambda _: view.folder, command)])

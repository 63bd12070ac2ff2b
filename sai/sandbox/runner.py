"""The live part of a Sandbox: its private folder, and the commands that it has started."""

import asyncio
import concurrent.futures
import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from sai.core.errors import ToolError
from sai.core.paths import trusted_program
from sai.core.policy import Policy
from sai.sandbox import hints, secrets, variables
from sai.sandbox.confinement import Confinement
from sai.sandbox.layout import Access, SandboxUnavailable
from sai.sandbox.limits import Limits, Watchdog
from sai.sandbox.output import Output
from sai.sandbox.process import Launch, Process
from sai.sandbox.report import Report
from sai.sandbox.scratch import scratch_folder
from sai.sandbox.survey import Survey


class Runner:
    """`confinement` is None when the user has switched the sandbox off."""

    def __init__(self, policy: Policy, confined: bool, limits: Limits, overlay: bool) -> None:
        self.policy = policy
        self._limits = limits
        bash = trusted_program("bash", policy.root)
        if not bash:
            raise SandboxUnavailable("bash is not installed, so no command runs. Install it.")
        self._bash = bash
        self._survey = Survey(policy, str(policy.root))
        self._running: set[Process] = set()
        with contextlib.ExitStack() as cleanup:
            try:
                scratch = cleanup.enter_context(scratch_folder())
                self.tmp = f"{scratch}/tmp"
                self.confinement = Confinement(policy, bash, scratch, self.tmp, overlay) if confined else None
            except OSError as error:
                remedy = "TMPDIR and XDG_CACHE_HOME must name writable folders"
                raise SandboxUnavailable(f"The sandbox cannot start: {error}. {remedy}.") from error
            if self.confinement:
                cleanup.callback(self.confinement.close)
            self._cleanup = cleanup.pop_all()

    def start(self, command: str, access: Access, limit: int, logged: bool = False) -> Run:
        """Start a command, and keep `limit` characters of its output. If `logged`, it has a log from the start."""
        log = f"sai-{os.urandom(4).hex()}.log"
        self.policy.secrets.add_environment()
        output = Output(limit, f"{self.tmp}/{log}", self.policy.secrets.blank)
        if logged:
            output.start_log()
        report = Report()

        def prepare() -> contextlib.AbstractContextManager[Launch]:
            if self.confinement:
                return self.confinement.around(command, access, report)
            return self._unconfined()

        stores = [self.tmp, self.confinement.cache] if self.confinement else []
        process = Process(self._bash, command, output, prepare, Watchdog(self._limits, access.view, stores))
        self._running.add(process)
        process.ended.add_done_callback(lambda _: self._running.discard(process))
        return Run(self, command, access, process, output, f"{self.tmp_inside}/{log}", report)

    @property
    def tmp_inside(self) -> str:
        """The path by which commands reach `tmp`."""
        return self.confinement.backend.tmp_inside(self.tmp) if self.confinement else self.tmp

    def close(self) -> None:
        """End every command, and delete the private folder."""
        running = list(self._running)
        for process in running:
            process.kill()
        concurrent.futures.wait([process.ended for process in running], timeout=2)
        self._cleanup.close()

    @contextlib.contextmanager
    def _unconfined(self) -> Iterator[Launch]:
        """Secret files cannot be masked, but their values are still kept from the model."""
        secrets.learn(self.policy, self._survey.look().secrets)
        yield Launch((), variables.unconfined(self.policy), str(self.policy.root))


class Run(NamedTuple):
    """One command. `log` is the path by which later commands reach its log."""

    runner: Runner
    command: str
    access: Access
    process: Process
    output: Output
    log: str
    report: Report

    async def wait(self, seconds: float) -> bool:
        """Whether it ended within that time."""
        ended = asyncio.wrap_future(self.process.ended)
        try:
            await asyncio.wait([ended], timeout=seconds)
        finally:
            # A failure is for `verdict` to raise, not for asyncio to log.
            if not ended.cancel():
                ended.exception()
        return self.process.ended.done()

    def text(self) -> str:
        """What it has printed, cut to its limit."""
        return self.output.text(self.log)

    def verdict(self) -> tuple[int, str]:
        """Once it has ended: its exit code, and hints for the model. Raises if it could not start."""
        confinement, policy = self.runner.confinement, self.runner.policy
        try:
            exit_code, complaint, stages, _ = self.process.ended.result()
        except (OSError, UnicodeError) as error:
            raise ToolError(f"The command could not be run: {error}") from error
        if complaint:
            raise confinement.backend.unavailable(complaint) if confinement else ToolError(complaint)
        found = [f"The stages of a pipeline exited with {stages.replace(' ', ' | ')}."] if stages else []
        failure = self.output.latest(8000)
        found += hints.about_input(failure) if exit_code or stages else []
        if confinement:
            missing = "\n".join(line for line in failure.splitlines() if "No such file" in line)
            found += hints.about_sandbox(failure, bool(exit_code or stages), self.access, policy)
            found += hints.about_paths(f"{self.command}\n{missing}", str(policy.root), confinement.readable)
        return exit_code, "\n".join(found + self.report.notes)

"""Runs of one request's check on different states of the files, each made once, in a private view."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from sai.checks.detect import detect
from sai.checks.run import CheckRun, run_check
from sai.core.decoding import decode, encode
from sai.core.errors import ToolError
from sai.sandbox.sandbox import Access, Sandbox
from sai.workspace.changes import Change, between
from sai.workspace.workspace import Workspace

_BASELINE = "baseline"


class _Trial(NamedTuple):
    run: CheckRun
    limit: float
    dependencies: list[int]


class Trials:
    def __init__(self, workspace: Workspace, sandbox: Sandbox, command: str | None, writable: bool) -> None:
        self.workspace = workspace
        self.sandbox = sandbox
        self.writable = writable
        """A run may leave caches and reports in the project."""
        self.command = command or detect(workspace.root)
        self._is_detected = not command
        self._trials: dict[Hashable, _Trial] = {}
        self._edited: set[str] = set()

    @property
    def known_baseline(self) -> CheckRun | None:
        return self._trials[_BASELINE].run if _BASELINE in self._trials else None

    async def baseline(self, limit: float) -> CheckRun:
        """The check on the files as they were before the request."""
        return await self.run(limit, self.workspace.changes())

    async def run(
        self, limit: float, without: Sequence[Change] = (), overlay: Mapping[str, str] | None = None
    ) -> CheckRun:
        """The check with the changes in `without` taken back, and the files in `overlay` holding other text."""
        changed = {change.path for change in self.workspace.changes()}
        self._edited |= changed
        undone = frozenset(change.path for change in without)
        key: Hashable = (
            _BASELINE if changed == undone else (self.workspace.fingerprint(), undone, frozenset(overlay or ()))
        )
        if self.workspace.supposed and self.workspace.reports:
            key = (key, "supposed")  # It leaves no report, so it cannot stand for the final run.
        known = self._trials.get(key)
        if known and known.dependencies == self._dependencies() and not (known.run.timed_out and known.limit < limit):
            return known.run
        run = await self.run_tidily(self.command or "", limit, without, overlay)
        if self._is_detected and "No module named pytest" in run.problem:
            other = detect(self.workspace.root, has_pytest=False)
            if other and other != self.command:
                self.command, self._is_detected = other, False
                run = await self.run_tidily(other, limit, without, overlay)
        self._trials[key] = _Trial(run, limit, self._dependencies())
        return run

    async def run_tidily(
        self, command: str, limit: float, without: Sequence[Change] = (), overlay: Mapping[str, str] | None = None
    ) -> CheckRun:
        """Any command, in a view that is thrown away. Only a run on the project's own files leaves its caches."""
        from sai.workspace.writer import Occasion, needs_a_clone

        workspace = self.workspace
        shown = [*workspace.supposed.values(), *(change.reversed() for change in without)]
        shown += [self._with_text(path, text) for path, text in (overlay or {}).items()]
        reports = workspace.reports if self.writable and not shown else None
        occasion = Occasion(self.sandbox.mounts_views, renames=command in workspace.renaming_commands)
        try:
            async with workspace.writer.own_run(workspace.request, occasion, shown, reports) as view:
                run = await run_check(self.sandbox, command, Access(write=True, view=view), limit, self._edited)
        except ToolError as error:
            return CheckRun(False, False, "", problem=str(error))
        if run.passed or not needs_a_clone(view, run.output):
            return run
        workspace.renaming_commands.add(command)
        return await self.run_tidily(command, limit, without, overlay)

    def _with_text(self, path: str, text: str) -> Change:
        old, status = self.workspace.read_bytes(path), self.workspace.tree.stat(path)
        return between(path, old, encode(text, decode(old)[1]), status.st_mode & 0o7777 if status else 0o644)

    def _dependencies(self) -> list[int]:
        """Installing a package changes no tracked file, but may change the outcome."""
        root = self.workspace.root
        folders = [*root.glob("node_modules"), *root.glob("*env/lib/*/site-packages")]
        return [folder.lstat().st_mtime_ns for folder in folders]

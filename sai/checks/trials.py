"""Runs of one request's check on different states of the files, each made once and leaving no trace."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from sai.checks.detect import detect
from sai.checks.run import CheckRun, run_check
from sai.core.decoding import decode, encode
from sai.sandbox.sandbox import Sandbox
from sai.workspace.changes import Change
from sai.workspace.request import Watched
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
        self.command = command or detect(workspace.root)
        self.put_back: set[str] = set()
        """Files that changed while the check ran."""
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
        key = _BASELINE if changed == undone else (self.workspace.fingerprint(), undone, frozenset(overlay or ()))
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
        arguments = self.sandbox, command, self.writable, limit, self._edited
        if not self.writable and not self._edited:
            return await run_check(*arguments)
        watched = Watched()
        async with self.workspace.lock:
            with self.workspace.swapped(without) if without else nullcontext():
                try:
                    async with self.workspace.watch() as watched:
                        with self._overlaid(overlay or {}):
                            return await run_check(*arguments)
                finally:
                    self.put_back |= {change.path for change in watched.changes} - {each.path for each in without}
                    self.workspace.revert(watched.everything)

    @contextmanager
    def _overlaid(self, overlay: Mapping[str, str]) -> Iterator[None]:
        tree = self.workspace.tree
        originals = {path: (self.workspace.read_bytes(path), tree.stat(path)) for path in overlay}
        try:
            for path, (data, status) in originals.items():
                tree.write(path, encode(overlay[path], decode(data)[1]), status and status.st_mode & 0o7777)
            yield
        finally:
            for path, (data, status) in originals.items():
                tree.write(path, data, status and status.st_mode & 0o7777)

    def _dependencies(self) -> list[int]:
        """Installing a package changes no tracked file, but may change the outcome."""
        root = self.workspace.root
        folders = [*root.glob("node_modules"), *root.glob("*env/lib/*/site-packages")]
        return [folder.lstat().st_mtime_ns for folder in folders]

"""The three ways in which anything reaches the project: an edit, a command, and what a run of sai's own may keep."""

import asyncio
import os
import re
import shutil
import stat
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sai.core.errors import ToolError
from sai.core.places import project_key, state_folder
from sai.core.policy import Policy
from sai.core.threads import in_thread
from sai.core.view import View
from sai.workspace.changes import Change, State, between
from sai.workspace.clone import Needs
from sai.workspace.held import Held
from sai.workspace.history import History, Step
from sai.workspace.ignore import Ignore
from sai.workspace.lock import FolderLock
from sai.workspace.request import Request, Role
from sai.workspace.restore import Outcome
from sai.workspace.states import MAX_STORED_BYTES, look
from sai.workspace.tree import Tree, name_of, parents, umask
from sai.workspace.views import StageKind, Views
from sai.workspace.work import Work

_REFUSED_BY_AN_OVERLAY = r"""(?x)
      cross-device\ link | \bEXDEV\b  # Renaming a folder.
    | \bmv:\ cannot\ remove           # `mv` copies instead, which fails if the folder holds a read-only node_modules.
    | (?i:value\ too\ large\ for\ defined\ data\ type)  # Changing a file of another user or group.
"""


class Occasion(NamedTuple):
    """What decides how a run's view is made."""

    mounted: bool
    """The sandbox can show a view at the project's path."""
    renames: bool = False
    """It renames folders, which an overlay cannot do."""
    packages: bool = False
    git: bool = False


class Writer:
    """`overlay` allows overlay mounts, and `is_private` tells sai's own folders within the project."""

    def __init__(self, policy: Policy, overlay: bool, is_private: Callable[[str], bool]) -> None:
        try:
            folder = state_folder("undo", project_key(policy.root))
        except OSError as error:
            raise ToolError(f"cannot keep undo history: {error}; set XDG_STATE_HOME to a writable folder") from error
        self._tree = Tree(policy.root)
        self._overlay = overlay
        self._lock = FolderLock(folder / "lock")
        self.history = History(policy, folder, self._lock)
        self._views = Views(policy, self.history, folder, is_private)

    def why_no_overlay(self, mounted: bool) -> str:
        """Empty if views are overlays. It blocks the first time."""
        if not mounted:
            return "only the Linux sandbox can mount a view"
        return self._views.overlay_problem if self._overlay else "the overlay setting is off"

    def recover(self) -> None:
        """Record what a killed sai left, unless a live one is at work."""
        if not self._lock.is_held and self._lock.try_acquire():
            try:
                with self.history.held():
                    self._views.recover()
            finally:
                self._lock.release()

    async def write(self, request: Request, path: str, expected: bytes | None, data: bytes) -> None:
        """Replace a file that still holds `expected`, or create one if that is None."""
        self._recover_if_needed()
        async with self._lock:
            # Not on a thread: a stop must find the write either recorded or not begun.
            try:
                outcome = self.history.apply(request, self._steps_to_write(path, expected, data))
            except OSError as error:
                raise ToolError(f"cannot write {path}: {error.strerror}; it is unchanged") from error
        if reason := next(iter(outcome.failed.values()), None):
            raise ToolError(f"cannot write {path}: {reason}; it is unchanged")
        if path in outcome.conflicts:
            raise ToolError(f"{path} has just changed, or another program has it open to write; nothing was written")

    @asynccontextmanager
    async def command(self, request: Request, occasion: Occasion) -> AsyncIterator[Work]:
        """The stage for one of the model's commands. Whatever is not settled inside is dropped, if it can be."""
        self._recover_if_needed()
        kind = await self._stage_kind(occasion) if occasion.mounted else "in-place"
        needs = Needs(occasion.mounted, occasion.packages)
        async with AsyncExitStack() as stack:
            outlives_sai = kind == "in-place" or occasion.git
            if outlives_sai:
                await stack.enter_async_context(self._lock)
            cleanup = ExitStack()
            stack.push_async_callback(unbroken, cleanup.close)

            def start() -> Work:
                work = self._views.open(kind, needs, request, self._ignore(request))
                cleanup.callback(work.stage.close)
                work.offers_the_rest = occasion.git
                work.stage.view = work.view._replace(room=shutil.disk_usage(self._tree.root).free)
                if outlives_sai:
                    cleanup.enter_context(self._views.announced(work, kind, needs, request))
                return work

            yield await unbroken(start)

    @asynccontextmanager
    async def held_view(self, request: Request, occasion: Occasion, held: Held, to_apply: bool) -> AsyncIterator[Work]:
        """A stage that has the held changes made, for a command or `to_apply` them. It is never the project itself."""
        self._recover_if_needed()
        kind, needs = await self._stage_kind(occasion), Needs(occasion.mounted, occasion.packages, other_files=True)
        cleanup = ExitStack()

        def start() -> Work:
            work = self._views.open(kind, needs, request, self._ignore(request))
            cleanup.callback(work.stage.close)
            work.edited = set(held.sources)
            self._views.show(work.stage, held.everything, request)
            # What reaches the project must be newer than anything that the user has built meanwhile.
            held.set_times(work.stage.written, held.outputs if to_apply else [*held.sources, *held.outputs])
            return work

        try:
            yield await unbroken(start)
        finally:
            await unbroken(cleanup.close)

    async def install(self, work: Work) -> None:
        """Apply only what a command did to installed packages."""
        async with self._lock:
            await unbroken(work.install)

    async def settle(self, work: Work, refused: Collection[Change], unkept: Sequence[str] = ()) -> Outcome:
        """`Work.settle`, in turn with other writers, and to the end even if the request is stopped."""
        async with self._lock:
            return await unbroken(work.settle, refused, unkept)

    @asynccontextmanager
    async def own_run(
        self, request: Request, occasion: Occasion, shown: Sequence[Change], reports: Sequence[str] | None
    ) -> AsyncIterator[View]:
        """A view that has each of `shown` made. Its caches and `reports` are kept, unless that is None."""
        self._recover_if_needed()
        kind, needs = await self._stage_kind(occasion), Needs(occasion.mounted, other_files=reports is None)
        cleanup = ExitStack()

        def start() -> Work:
            work = self._views.open(kind, needs, request, self._ignore(request))
            cleanup.callback(work.stage.close)
            folders = [*self._emptied_folders(request, shown), *_deleted_folders(request.held, shown)]
            self._views.show(work.stage, [*shown, *folders], request)
            return work

        def is_report(path: str) -> bool:
            places = [PurePosixPath("/", each) for each in (path, *parents(path))]
            return any(place.match(f"/{glob.removeprefix('./')}") for glob in reports or () for place in places)

        try:
            work = await unbroken(start)
            yield work.view
            if reports is not None and (steps := await unbroken(work.by_products, is_report)):
                async with self._lock:
                    with suppress(ToolError):  # A cold cache is no reason to lose the result.
                        await unbroken(self.history.apply, request, steps, work.stage.written)
        finally:
            await unbroken(cleanup.close)

    @asynccontextmanager
    async def following(self, request: Request) -> AsyncIterator[None]:
        """What happens inside to the files that the request has changed, such as formatting, becomes part of it."""
        async with self._lock:
            paths = [row.path for row in request.rows.values() if row.role.is_work]
            earlier = {path: look(self._tree, path)[0] for path in paths}
            try:
                yield
            finally:
                steps: list[Step] = []
                for path in paths:
                    (now, data), row = look(self._tree, path), request.rows[path]
                    if row.after == earlier[path] != now:
                        content = {now.digest: data} if now else {}
                        steps.append((Change(path, row.after, now, content.get), row.role))
                if steps:
                    self.history.adopt(request, steps)

    async def _stage_kind(self, occasion: Occasion) -> StageKind:
        obstacle = await unbroken(self.why_no_overlay, occasion.mounted)
        return "clone" if obstacle or occasion.renames else "overlay"

    def _recover_if_needed(self) -> None:
        """Another sai's stage must be read before it is used again."""
        if self._views.is_announced:
            self.recover()

    def _steps_to_write(self, path: str, expected: bytes | None, data: bytes) -> list[Step]:
        before, found = look(self._tree, path)
        if before and before.kind == "file" and found is None and expected is not None:
            found = self._tree.read(path, len(expected))[0]
        is_unreadable = before and (before.kind != "file" or found is None)
        if found != expected or is_unreadable:
            raise ToolError(f"{path} changed while this edit was waiting, so nothing was written; read it again")
        mask = umask()
        change = between(path, expected, data, before.mode if before else 0o666 & ~mask)
        change.before = before
        if change.after and len(data) > MAX_STORED_BYTES:
            large = change.after._replace(digest=f"{len(data)}@{time.time_ns()}")
            change = Change(path, before, large, {large.digest: data}.get)
        folder = State("folder", 0o777 & ~mask | self._tree.root.stat().st_mode & stat.S_ISGID)
        missing = [Change(each, None, folder, change.content) for each in parents(path) if not self._tree.stat(each)]
        return [*((each, Role.QUIET) for each in missing), (change, Role.REVIEWED)]

    def _emptied_folders(self, request: Request, shown: Sequence[Change]) -> list[Change]:
        """The request's new folders in which the view would have nothing. Python would import one as a package."""
        hidden = {change.path for change in shown if not change.after}
        emptied = []
        for folder in sorted({folder for path in hidden for folder in parents(path)}, reverse=True):
            row = request.rows.get(folder)
            with suppress(OSError):
                names = set(os.listdir(self._tree.root / folder)) - {"__pycache__"}
                if row and not row.before and hidden.issuperset(f"{folder}/{name}" for name in names):
                    hidden.add(folder)
                    emptied.append(self.history.change_of(row).reversed())
        return emptied

    def _ignore(self, request: Request) -> Ignore:
        """The rules as they were before the request, which its commands therefore cannot change."""
        edited = [self.history.change_of(row) for row in request.rows.values() if name_of(row.path) == ".gitignore"]
        return Ignore(self._tree, {change.path: (change.old_text() or "").encode() for change in edited})


def _deleted_folders(held: Held | None, shown: Sequence[Change]) -> list[Change]:
    """The folders that an attempt has deleted, unless the view brings back a file in them."""
    needed = {folder for change in shown if change.after for folder in parents(change.path)}
    changes = held.sources.values() if held else ()
    return [change for change in changes if change.is_structural and not change.after and change.path not in needed]


def needs_a_clone(view: View, output: str) -> bool:
    """Whether a run's output says that it met something that an unprivileged overlay refuses."""
    return bool(view.mount) and bool(re.search(_REFUSED_BY_AN_OVERLAY, output))


async def unbroken[T](function: Callable[..., T], *arguments: Any) -> T:
    """Run on a thread. A stop waits for it, since half of it would leave a view or a record unfinished."""
    running = asyncio.ensure_future(in_thread(function, *arguments))
    try:
        return await asyncio.shield(running)
    finally:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])

"""The project folder, as tools and requests see it."""

import asyncio
import os
import threading
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sai.core.decoding import with_lf
from sai.core.errors import ToolError
from sai.core.places import own_folders, project_key, state_folder
from sai.core.policy import READ_ONLY_NAMES, Policy
from sai.core.threads import in_thread
from sai.workspace.changes import Change, text_of
from sai.workspace.ignore import Ignore
from sai.workspace.lock import FolderLock
from sai.workspace.request import Request, UndoReport, Watched
from sai.workspace.tree import Tree, name_of, parents

if TYPE_CHECKING:
    from sai.workspace.history import History

MAX_READ_BYTES = 50_000_000


class Workspace:
    """Paths are relative to `root`. Nothing is opened, scanned or stored until it is needed."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.root = policy.root
        self.tree = Tree(policy.root)
        self.seen: dict[str, bytes] = {}
        """Each file as the model last knew it."""
        self._request = Request("")
        self._idle: bool | None = None
        """Whether this object's last request changed nothing; None before its first."""
        self._prepared = False
        self._opening = threading.RLock()
        self._opened: tuple[FolderLock, History] | None = None

    def resolve(self, path: str, write: bool = False) -> str:
        """Where `path` really is, links followed; "." for the root."""
        try:
            real = Path(os.path.realpath(self.root / os.path.expanduser(path)))
        except (ValueError, OSError) as error:
            raise ToolError(f"{path!r} is not a usable path: {error}") from error
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the project folder, {self.root}; only files in it can be used")
        inner = real.relative_to(self.root).as_posix()
        names = (inner, os.path.relpath(self.root / path, self.root))
        if self._is_private(inner):
            raise ToolError(f"{path} is sai's own, and no tool may use it")
        if any(map(self.policy.is_secret, names)) and not os.path.isdir(real):
            raise ToolError(f"{path} may hold secrets, so it is closed to you unless the user sets allow_secrets")
        if write and any(map(self.policy.is_read_only, names)):
            raise ToolError(f"{path} is read-only: .git and .sai cannot be edited")
        if write and self.policy.is_installed(inner):
            raise ToolError(f"{path} is read-only: it belongs to an installed package. Change the project's own code")
        return inner

    def read_bytes(self, path: str) -> bytes:
        path = self.resolve(path)
        try:
            data, status = self.tree.read(path, MAX_READ_BYTES)
        except FileNotFoundError as error:
            raise ToolError(f"{path} does not exist") from error
        except OSError as error:
            raise ToolError(f"cannot read {path}: {error.strerror}") from error
        if status.st_nlink > 1 and self.strays([path]):
            raise ToolError(f"{path} is a hard link to a secret or to a file outside the project, so it is closed")
        return data

    def read_text(self, path: str) -> str:
        text = text_of(self.read_bytes(path))
        if text is None:
            raise ToolError(f"{path} is a binary file")
        return with_lf(text)

    def strays(self, paths: Sequence[str]) -> set[str]:
        """Those of `paths` that have a hard link outside the project, or to a secret."""
        # Package managers link dependencies to their own stores.
        found = {path: self.tree.stat(path) for path in paths if not any(map(self.policy.is_generated, parents(path)))}
        linked = {path: status for path, status in found.items() if status and status.st_nlink > 1}
        if not linked:
            return set()
        inside = Counter(
            entry.inode()
            for prefix, entries in self.tree.walk(lambda folder: not self._is_private(folder))
            for entry in entries
            if not self.policy.is_secret(prefix + entry.name)
        )
        return {path for path, status in linked.items() if inside[status.st_ino] < status.st_nlink}

    def mark_seen(self, path: str) -> None:
        self.seen[self.resolve(path)] = self.read_bytes(path)

    def files(self, folder: str = ".") -> list[str]:
        """Regular files that are not ignored, generated or secret. An ignored `folder` is listed whole."""
        top, ignore = self.resolve(folder), Ignore(self.tree)
        whole = top != "." and ignore.ignores(f"{top}/")

        def enter(path: str) -> bool:
            skipped = name_of(path) in READ_ONLY_NAMES or self.policy.is_generated(path) or self._is_private(path)
            return not skipped and (whole or not ignore.matches(f"{path}/"))

        def listed() -> Iterator[str]:
            for prefix, entries in self.tree.walk(enter, top):
                for entry in entries:
                    if entry.is_file(follow_symlinks=False) and entry.name != ".git":
                        yield prefix + entry.name

        return sorted(p for p in listed() if not self.policy.is_secret(p) and (whole or not ignore.matches(p)))

    def begin(self, label: str) -> None:
        self._request = Request(label)
        self._note_idle(True)
        if any(map(self._is_marked, ("writing", "command", "swapped"))) and self.lock.try_acquire():
            try:
                self._history.recover()
            finally:
                self.lock.release()

    def end(self) -> None:
        self._idle = self._request.is_idle()
        self._note_idle(self._idle)
        self._request.ended = True
        if self._opened:  # Closing the store waits for the disk.
            threading.Thread(target=self._history.rest, daemon=True).start()

    def changes(self) -> list[Change]:
        """What the latest request has changed, net."""
        return self._request.changes()

    def fingerprint(self) -> Hashable:
        return tuple((change.path, change.after) for change in self.changes())

    def prepare_for_commands(self) -> None:
        if not self._prepared:
            self._prepared = True
            threading.Thread(target=self._warm_up, args=(self._request,), daemon=True).start()

    def close(self) -> None:
        """End the background snapshot and close the store. The workspace stays usable."""
        self._prepared = True
        if self._opened:
            self._history.close()

    async def write(self, path: str, expected: bytes | None, data: bytes) -> None:
        """Replace a file that still holds `expected`, or create one if that is None."""
        async with self.lock:
            # Not on a thread: a stop must find the write either recorded or not begun.
            self._history.write(self._request, self.resolve(path, write=True), expected, data)

    @asynccontextmanager
    async def watch(self, packages: bool = False) -> AsyncIterator[Watched]:
        """`packages` says that the command may change installed packages."""
        watched, request, ended = Watched(), self._request, threading.Event()
        async with self.lock:
            try:
                await in_thread(self._history.before_command, request, ended, packages)
                try:
                    yield watched
                finally:
                    recording = asyncio.ensure_future(in_thread(self._history.after_command, request))
                    try:
                        await asyncio.shield(recording)
                    finally:
                        watched.everything = await recording  # even a request that is stopped now must know them
            finally:
                ended.set()

    def revert(self, changes: Sequence[Change]) -> list[str]:
        """Take these changes back, where `redo` can find them. Returns the paths that had to be left."""
        return self._history.revert(self._request, changes) if changes else []

    def swapped(self, changes: Sequence[Change]) -> AbstractContextManager[None]:
        """Inside, these paths are as they were before the request."""
        return self._history.swapped(self._request, changes)

    def undo(self) -> UndoReport:
        idle, self._idle = self._is_marked("idle") if self._idle is None else self._idle, None
        following = self._history.next_undo() if idle else None
        self._note_idle(False)
        if following is None:
            return self._history.move("done")
        return UndoReport(summary=f"The last request changed nothing. Undo again to take back: {following}")

    def redo(self) -> UndoReport:
        report = self._history.move("undone")
        if report:
            self._idle = None
            self._note_idle(False)
        return report

    @property
    def lock(self) -> FolderLock:
        """On an event loop, put `async with workspace.lock` around `revert` and `swapped`, which block to get it."""
        return self._open()[0]

    @property
    def _history(self) -> "History":
        return self._open()[1]

    def _open(self) -> "tuple[FolderLock, History]":
        with self._opening:
            if not self._opened:
                from sai.workspace.history import History

                try:
                    folder = state_folder("undo", project_key(self.root))
                except OSError as error:
                    raise ToolError(
                        f"cannot keep undo history: {error}; set XDG_STATE_HOME to a writable folder"
                    ) from error
                lock = FolderLock(folder / "lock")
                self._opened = lock, History(self.policy, folder, lock, self._is_private)
            return self._opened

    def _warm_up(self, request: Request) -> None:
        with suppress(ToolError, OSError):  # the first command meets the same trouble, and reports it
            self._history.warm_up(request)
            if self._request.ended:
                self._history.rest()

    def _note_idle(self, idle: bool) -> None:
        """The marker stops the next undo from reaching past a request that has changed nothing."""
        with suppress(OSError):  # no folder, no history to protect
            if idle:
                (self._folder / "idle").touch(0o600)
            else:
                (self._folder / "idle").unlink()

    def _is_marked(self, name: str) -> bool:
        with suppress(OSError):
            return (self._folder / name).exists()
        return False

    @cached_property
    def _folder(self) -> Path:
        return state_folder() / "undo" / project_key(self.root)

    @cached_property
    def _private_folders(self) -> tuple[str, ...]:
        folders = [folder.resolve() for folder in own_folders()]
        return tuple(f"{each.relative_to(self.root)}/".lower() for each in folders if each.is_relative_to(self.root))

    def _is_private(self, path: str) -> bool:
        return f"{path}/".lower().startswith(self._private_folders)

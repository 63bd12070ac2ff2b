"""The project folder, as tools and requests see it."""

import os
import stat
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from sai.core.decoding import with_lf
from sai.core.errors import ToolError
from sai.core.places import own_folders, project_key, state_folder
from sai.core.policy import READ_ONLY_NAMES, Policy
from sai.workspace.changes import Change, between, text_of
from sai.workspace.held import Held
from sai.workspace.ignore import Ignore
from sai.workspace.report import UndoReport
from sai.workspace.request import Request, Role
from sai.workspace.seen import Seen
from sai.workspace.states import look
from sai.workspace.tree import Tree, name_of, parents, umask
lazy from sai.workspace.writer import Writer

MAX_READ_BYTES = 50_000_000
_TYPES = {"file": stat.S_IFREG, "link": stat.S_IFLNK, "folder": stat.S_IFDIR}


class Workspace:
    """Paths are relative to `root`. Nothing is opened, scanned or stored until it is needed."""

    def __init__(self, policy: Policy, overlay: bool = True, reports: Sequence[str] = ()) -> None:
        """`overlay` allows overlay mounts. `reports` are globs of the files that the check may leave in the project."""
        self.policy = policy
        self.root = policy.root
        self.overlay = overlay
        self.reports = reports
        self.tree = Tree(policy.root)
        self.seen = Seen()
        self.request = Request("")
        self.renaming_commands: set[str] = set()
        """Those that were seen to need a clone."""
        self._idle: bool | None = None
        """Whether this object's last request changed nothing; None before its first."""
        self._supposed: ContextVar[Mapping[str, Change]] = ContextVar("supposed")
        self._opening = threading.RLock()
        self._writer: Writer | None = None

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
        """A file as the request sees it, with any unwritten change. Raises `ToolError` with the reason if it cannot."""
        path = self.resolve(path)
        if unwritten := self._unwritten(path):
            return _content_of(unwritten)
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
        """The same as text, with LF line ends. A binary file is refused."""
        text = text_of(self.read_bytes(path))
        if text is None:
            raise ToolError(f"{path} is a binary file")
        return with_lf(text)

    def mode_of(self, path: str) -> int:
        """The type and permissions of what is at this resolved path, as `stat` gives them; 0 if nothing is."""
        if unwritten := self._unwritten(path):
            return _TYPES[unwritten.after.kind] | unwritten.after.mode if unwritten.after else 0
        if status := self.tree.stat(path):
            return status.st_mode
        holds_new_file = any(each.startswith(f"{path}/") and new.after for each, new in self.supposed.items())
        return stat.S_IFDIR | 0o755 if holds_new_file else 0

    def is_folder(self, path: str) -> bool:
        """Whether a folder is at this resolved path."""
        return stat.S_ISDIR(self.mode_of(path))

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

    def mark_seen(self, path: str, shown: str | None = None) -> None:
        """The model has been given this file, or of it only the lines in `shown`."""
        self.seen.note_read(self.resolve(path), self.read_bytes(path), shown)

    def files(self, folder: str = ".") -> list[str]:
        """Regular files that are not ignored, generated or secret. An ignored `folder` is listed whole."""
        top, ignore = self.resolve(folder), Ignore(self.tree)
        whole = top != "." and ignore.ignores(f"{top}/")

        def enter(path: str) -> bool:
            skipped = name_of(path) in READ_ONLY_NAMES or self.policy.is_generated(path) or self._is_private(path)
            return not skipped and (whole or not ignore.matches(f"{path}/"))

        def listed() -> Iterator[str]:
            supposed = self.supposed
            for prefix, entries in self.tree.walk(enter, top) if not supposed or self.tree.stat(top) else ():
                for entry in entries:
                    is_file = entry.is_file(follow_symlinks=False) and entry.name != ".git"
                    if is_file and prefix + entry.name not in supposed:
                        yield prefix + entry.name
            for path, change in supposed.items():
                if change.after and change.after.kind == "file" and top in (".", *parents(path)):
                    yield path

        return sorted(p for p in listed() if not self.policy.is_secret(p) and (whole or not ignore.matches(p)))

    def begin(self, label: str) -> None:
        """Start a request, after recording whatever a killed sai left."""
        self.request = Request(label)
        if any(map(self._is_marked, ("writing", "running"))):
            with suppress(ToolError):  # The first write meets the same trouble, and reports it.
                self.writer.recover()
        self._note_idle(True)

    def end(self) -> None:
        """Close the request, and note whether it changed anything."""
        self._idle = self.request.is_idle()
        self._note_idle(self._idle)
        if self._writer:  # Closing the store waits for the disk.
            threading.Thread(target=self._writer.history.rest, daemon=True).start()

    @contextmanager
    def between_requests(self) -> Iterator[None]:
        """Inside, nothing counts as changed, and what the next undo takes back stays the same."""
        latest, self.request = self.request, Request("the check")
        try:
            yield
        finally:
            self.request = latest

    def changes(self) -> list[Change]:
        """What the latest request has changed, net."""
        rows = [row for row in self.request.rows.values() if row.role.is_work]
        net = {row.path: self.writer.history.change_of(row) for row in rows}
        for path, supposed in self.supposed.items():
            net[path] = net[path].followed_by(supposed) if path in net else supposed
        changes = (net[path] for path in sorted(net))
        return [change for change in changes if change.before != change.after and not change.is_structural]

    def fingerprint(self) -> Hashable:
        """Equal at two moments if the request's changes are the same."""
        return tuple((change.path, change.after) for change in self.changes())

    @property
    def supposed(self) -> Mapping[str, Change]:
        """The changes that count as made, though none is: those that are held, and this task's `supposing`."""
        return self._supposed.get(None) or (self.held.files if self.held else {})

    @property
    def held(self) -> Held | None:
        """The changes of the `holding` that is under way."""
        return self.request.held

    @contextmanager
    def holding(self) -> Iterator[Held]:
        """Inside, edits and commands change nothing in the project, but reads, changes and views act as if they did."""
        request = self.request
        request.held = Held(self.tree)
        try:
            yield request.held
        finally:
            request.held = None

    def put_aside(self, held: Held) -> bool:
        """Keep held changes that will not be made, so that `redo` can make them. False if there are none."""
        if not held.files:
            return False
        steps = [(change, Role.REVIEWED) for change in held.sources.values()]
        self.writer.history.offer(self.request, steps, self.tree)
        return True

    @contextmanager
    def supposing(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Inside, this task's reads, changes and views take these files to be written, though none is."""
        changes = dict(self.supposed)
        for path, data in files.items():
            mode = self.mode_of(path)
            change = between(path, self.read_bytes(path) if mode else None, data, stat.S_IMODE(mode or 0o644))
            changes[path] = changes[path].followed_by(change) if path in changes else change
        token = self._supposed.set(changes)
        try:
            yield
        finally:
            self._supposed.reset(token)

    def close(self) -> None:
        """Close the store. The workspace stays usable."""
        if self._writer:
            self._writer.history.rest()

    async def write(self, path: str, expected: bytes | None, data: bytes) -> None:
        """Replace a file that still holds `expected`, or create one if that is None."""
        path = self.resolve(path, write=True)
        if self.held:
            self.held.edit(self._change_to_hold(path, expected, data))
        else:
            await self.writer.write(self.request, path, expected, data)

    def undo(self) -> UndoReport:
        """Take back the last request. If that changed nothing, the first call only says so."""
        self.writer.recover()
        idle, self._idle = self._is_marked("idle") if self._idle is None else self._idle, None
        following = self.writer.history.next_undo() if idle else None
        self._note_idle(False)
        if following is None:
            return self.writer.history.move("done")
        return UndoReport(summary=f"The last request changed nothing. Undo again to take back: {following}")

    def undo_request(self, request_id: str) -> UndoReport:
        """Take back one request, whatever has followed it. A file that has changed since is left alone."""
        self.writer.recover()
        return self.writer.history.move("done", request_id)

    def redo(self) -> UndoReport:
        """Bring back what was last undone."""
        self.writer.recover()
        report = self.writer.history.move("undone")
        if report:
            self._idle = None
            self._note_idle(False)
        return report

    @property
    def writer(self) -> Writer:
        """All that can change the folder, loaded on first use."""
        with self._opening:
            if not self._writer:
                self._writer = Writer(self.policy, self.overlay, self._is_private)
            return self._writer

    def _unwritten(self, path: str) -> Change | None:
        return self.supposed.get(path) or (self.held.find(path) if self.held else None)

    def _change_to_hold(self, path: str, expected: bytes | None, data: bytes) -> Change:
        mode = self.mode_of(path)
        if (self.read_bytes(path) if mode else None) != expected:
            raise ToolError(f"{path} changed while this edit was waiting, so nothing was written; read it again")
        blocked = [folder for folder in parents(path) if self.mode_of(folder) and not self.is_folder(folder)]
        if blocked:
            raise ToolError(f"cannot write {path}: {blocked[0]} is not a folder")
        change = between(path, expected, data, stat.S_IMODE(mode) if mode else 0o666 & ~umask())
        if not self._unwritten(path):
            change.before = look(self.tree, path)[0]  # A large file is known by its size and time.
        return change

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


def _content_of(change: Change) -> bytes:
    if not change.after:
        raise ToolError(f"{change.path} does not exist")
    if change.after.kind != "file":
        raise ToolError(f"cannot read {change.path}: not a regular file")
    return change.content(change.after.digest) or b""

"""What the project held when it was last looked at: a stat scan finds what differs, and only that is read."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from sai.core.policy import VENVS, Policy
from sai.workspace import store as stores
from sai.workspace.changes import Change, State, digest_of, holds_packages
from sai.workspace.ignore import Ignore
from sai.workspace.noise import OUTPUT_FOLDERS, is_output_folder
from sai.workspace.store import Store
from sai.workspace.tree import Tree, name_of, parents

MAX_FILE_BYTES = 5_000_000
SMALL_FILE_BYTES = 100_000
UNSETTLED = 0
"""The signature of a file stamped so recently that a further write might get the same stamp."""
_SOURCE_OR_NOT = OUTPUT_FOLDERS.union(VENVS)


def signature(status: os.stat_result) -> int:
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


def stamp(status: os.stat_result) -> str:
    """Stands in for the digest of a file that is too large to read, or unreadable."""
    return f"{status.st_size}@{status.st_mtime_ns}"


def stamped_time(state: State) -> int | None:
    return int(state.digest.partition("@")[2] or 0) or None


class Snapshot:
    """Use only while holding the folder's lock, except for `scan`."""

    def __init__(self, policy: Policy, store: Store, private: Callable[[str], bool]) -> None:
        self.tree = Tree(policy.root)
        self.store = store
        self.known: dict[str, int] = {}
        self._policy = policy
        self._private = private
        self._scan_count = -1

    def load(self) -> None:
        """Catch up with what other workspaces have scanned."""
        if (count := self.store.scan_count()) != self._scan_count:
            self.known, self._scan_count = self.store.signatures(), count

    def scan(self, ignore: Ignore, after_command: bool = False) -> tuple[list[str], set[str]]:
        """The paths that may differ from the snapshot, and the folders that were not looked into."""
        known, opaque = self.known, set[str]()

        def enter(path: str) -> bool:
            name = name_of(path)
            if name in _SOURCE_OR_NOT and after_command and (state := self.store.scanned(path)):
                skip = state.kind == "opaque"  # whatever the command has made of the rules
            else:
                skip = self._policy.is_generated(path) or name.lower() == ".git" or self._private(path)
                skip = skip or is_output_folder(path, self._policy, ignore)
            if skip:
                opaque.add(path)
            if name in _SOURCE_OR_NOT:
                stale.add(path)  # it may have become opaque, or ceased to be, without being touched
            return not skip

        stale, gone = set[str](), known.copy()
        for prefix, entries in self.tree.walk(enter):
            for entry in entries:
                path = prefix + entry.name
                try:
                    if signature(entry.stat(follow_symlinks=False)) != gone.pop(path, None):
                        stale.add(path)
                except OSError:
                    continue
        return sorted(stale.union(gone)), opaque

    def update(self, paths: Iterable[str], opaque: set[str]) -> list[Change]:
        """Take in these paths as they are now, and say how they differed."""
        changes, signatures = [], {}
        room = stores.MAX_BYTES - self.store.size()
        with self.store.transaction():
            for path in paths:
                before, now = self.store.scanned(path), time.time_ns()
                try:
                    status = self.tree.stat(path)
                    after, data = self.look(path, status, path in opaque)
                except OSError:
                    continue  # out of sight, so taken to be as it was
                if opaque and not opaque.isdisjoint(parents(path)):
                    before = after = status = None
                if after and data is not None and not self.store.has(after.digest):
                    # Large files get half of the store, so that data cannot crowd out source.
                    spare = stores.MAX_BYTES * (0.5 if len(data) > SMALL_FILE_BYTES else 0.1)
                    if room - len(data) > spare:
                        self.store.keep(after.digest, data)
                        room -= len(data)
                mark = signature(status) if status and _is_settled(status, now) else UNSETTLED
                if before != after:
                    changes.append(self.change(path, before, after))
                elif self.known.get(path) == (mark if after else None):
                    continue
                self.store.set_scanned(path, mark, after)
                signatures[path] = mark if after else None
            count = self.store.count_scan() if signatures else self._scan_count
        self._scan_count = count
        for path, each in signatures.items():
            if each is None:
                self.known.pop(path, None)
            else:
                self.known[path] = each
        return changes

    def command_changes(self, ignore: Ignore) -> list[Change]:
        """Take in what a command did, even inside a folder to which it then took away the permissions."""
        changes: list[Change] = []
        opened: dict[str, int] = {}
        try:
            while True:
                found = [each for each in self.update(*self.scan(ignore, True)) if each.path not in opened]
                changes += found
                closed = {c.path: c.after.mode for c in found if c.after and _is_closed(c.after)}
                for path, mode in closed.items():
                    with suppress(OSError):
                        self.tree.set_mode(path, mode | 0o500)
                        opened[path] = mode
                if opened.keys().isdisjoint(closed):
                    break
        finally:
            for path, mode in reversed(opened.items()):
                self.tree.set_mode(path, mode)
        for each in changes:
            if holds_packages(each.after) and each.before and each.before.kind == "opaque" and not each.before.packages:
                each.before = None  # it held only caches
        # What turns up in a folder that could not be listed before was not made by the command.
        unseen = {each.path for each in changes if _is_closed(each.before)}
        return [each for each in changes if each.before or unseen.isdisjoint(parents(each.path))]

    def package_times(self, folders: Iterable[str]) -> dict[str, list[int]]:
        """For those that hold packages, the times that an install or a removal moves."""
        found = {}
        for folder in filter(self._policy.holds_packages, folders):
            path = self.tree.root / folder
            found[folder] = [each.lstat().st_mtime_ns for each in (path, *path.glob("lib/*/site-packages"))]
        return found

    def look(self, path: str, status: os.stat_result | None, opaque: bool) -> tuple[State | None, bytes | None]:
        """The state of a path, and its content if it has any that is small enough."""
        if status is None:
            return None, None
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            target = self.tree.link_target(path)
            return State("link", 0, digest_of(target)), target
        if stat.S_ISREG(status.st_mode):
            try:
                data = self.tree.read(path, MAX_FILE_BYTES)[0]
            except OSError:
                return State("file", mode, stamp(status)), None
            return State("file", mode, digest_of(data)), data
        if stat.S_ISFIFO(status.st_mode):
            return State("fifo", mode), None
        if stat.S_ISDIR(status.st_mode) and not opaque:
            return State("folder", mode), None
        return State("opaque", 0, f"{status.st_ino} {name_of(path)}", self._policy.holds_packages(path)), None

    def change(self, path: str, before: State | None, after: State | None) -> Change:
        return Change(path, before, after, self.store.content, self._policy.is_secret(path))


def _is_settled(status: os.stat_result, now: int) -> bool:
    tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9  # some file systems keep whole seconds
    return now - status.st_ctime_ns > tick


def _is_closed(state: State | None) -> bool:
    return state is not None and state.kind == "folder" and state.mode & 0o500 != 0o500 and os.geteuid() != 0

"""Every write to the project, made under the folder's lock and recorded so that it can be taken back."""

import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.workspace.changes import Change, State, holds_packages, new_packages
from sai.workspace.ignore import Ignore
from sai.workspace.lock import POLL, FolderLock
from sai.workspace.noise import is_noise
from sai.workspace.request import Request, Row, UndoReport
from sai.workspace.restore import Outcome, current, restore
from sai.workspace.shelf import Shelf, prune_shelves
from sai.workspace.snapshot import Snapshot
from sai.workspace.store import SHELVES, Entry, Status, Store
from sai.workspace.tree import Tree, draft_of, name_of, parents

BATCH = 500
HEARTBEAT = 0.04


class History:
    """Its methods block. Marker files (`writing`, `command`, `swapped`) tell the lock's next holder about a crash."""

    def __init__(self, policy: Policy, folder: Path, lock: FolderLock, private: Callable[[str], bool]) -> None:
        self._policy = policy
        self._tree = Tree(policy.root)
        self._folder = folder
        self._lock = lock
        self._private = private
        self._owner = os.urandom(8).hex()
        self._turn = threading.RLock()
        self._command_ended: threading.Event | None = None
        self._swapping = False
        self._warming = True
        self._pruned_for = ""
        self._package_times: dict[str, list[int]] = {}

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._policy, Store(self._folder), self._private)

    @property
    def _store(self) -> Store:
        return self._snapshot.store

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._lock, self._turn:
            try:
                self.recover()
                yield
            except OSError as error:
                raise ToolError(f"cannot write in {self._policy.root} or {self._folder}: {error.strerror}") from error

    def close(self) -> None:
        self._warming = False
        self.rest()

    def rest(self) -> None:
        """Give back the store's descriptors: a process may hold hundreds of idle agents."""
        with self._turn:
            if "_snapshot" in vars(self):
                self._store.close()

    def warm_up(self, request: Request) -> None:
        """Bring the snapshot up to date in batches, between which others get the lock."""
        with self._held():
            self._snapshot.load()
        paths, opaque = self._snapshot.scan(self._ignore(request))
        for start in range(0, len(paths), BATCH):
            time.sleep(POLL * 1.5 if start else 0)
            with self._held():
                if request.commands or not self._warming:
                    return
                self._snapshot.load()
                self._snapshot.update(paths[start : start + BATCH], opaque)

    def write(self, request: Request, path: str, expected: bytes | None, data: bytes) -> None:
        with self._held():
            self._prune(request)
            found = self._snapshot.change(path, None, None)
            before = current(self._snapshot, found)
            if (before and self._store.content(before.digest)) != expected or (before and before.kind != "file"):
                raise ToolError(f"{path} changed while this edit was waiting, so nothing was written; read it again")
            missing = [folder for folder in parents(path) if not self._tree.stat(folder)]
            made = [self._snapshot.change(folder, None, None) for folder in missing]
            if before:
                # Recorded ahead of the write, which a crash must not be able to separate from its record.
                planned = found.to(before, before._replace(digest=self._store.add(data)))
                self._record(request, [planned], {path})
                found = planned
            try:
                for folder in missing:
                    self._tree.make_folder(folder)
                self._mark("writing", path)
                self._tree.write(path, data, before.mode if before else None)
            except OSError as error:
                for folder in reversed(missing):
                    with suppress(OSError):
                        self._tree.remove(folder)
                self._record(request, [found.reversed()], set())
                raise ToolError(f"cannot write {path}: {error.strerror}; it is unchanged") from error
            finally:
                (self._folder / "writing").unlink(missing_ok=True)
            if not before:
                self._record(request, [each.to(None, current(self._snapshot, each)) for each in (*made, found)], {path})

    def before_command(self, request: Request, ended: threading.Event, packages: bool) -> None:
        with self._held():
            self._prune(request)
            request.commands += 1
            ignore = self._ignore(request)
            self._snapshot.load()
            paths, opaque = self._snapshot.scan(ignore)
            self._snapshot.update(paths, opaque)
            self._package_times = self._snapshot.package_times(opaque if packages else ())
            ignore.freeze(self._snapshot.known)
            if not ended.is_set():
                self._mark("command", [self._entry(request), sorted(request.swapped)])
                self._command_ended = ended
                threading.Thread(target=self._beat, args=(ended,), daemon=True).start()

    def after_command(self, request: Request) -> list[Change]:
        with self._held():
            changes = self._collect(request)
            self._note_installs(request)
            return changes

    def revert(self, request: Request, changes: Sequence[Change]) -> list[str]:
        with self._held():
            wanted = request.with_folders(changes)
            entry = self._new_entry(f"what was reverted during: {request.label}")
            outcome = self._shelf(entry).take_back(wanted)
            self._set_aside(wanted, outcome)
            self._record(request, outcome.made, set())
            self._keep_for_redo(entry, outcome.made)
            left = {*outcome.conflicts, *outcome.uncovered, *outcome.failed}
            return [change.path for change in changes if change.path in left]

    @contextmanager
    def swapped(self, request: Request, changes: Sequence[Change]) -> Iterator[None]:
        with self._lock:
            with self._held():
                net = request.with_folders([request.net.get(change.path, change) for change in changes])
                entry = self._new_entry(request.label)
                self._store.save(entry, "swapped", [Row(each.path, each.before, each.after) for each in net])
                self._mark("swapped", entry)
                self._swapping = True
            made: list[Change] = []
            try:
                with self._held():
                    made = restore(self._snapshot, [change.reversed() for change in net]).made
                    request.swapped = {change.path for change in made}
                yield
            finally:
                with self._held():
                    self._swapping, request.swapped = False, set()
                    # The request's work must come back even where the check, or the user, wrote meanwhile.
                    forward = [each.to(current(self._snapshot, each), each.before) for each in made]
                    displaced = [now for now, each in zip(forward, made, strict=True) if now.before != each.after]
                    restore(self._snapshot, forward)
                    written = self._new_entry(f"what was written during a check of: {request.label}")
                    self._keep_for_redo(written, displaced)
                    self._store.drop(entry)
                    (self._folder / "swapped").unlink()

    def next_undo(self) -> str | None:
        with self._held():
            self._store.prune()
            entry = self._store.latest("done", self._owner)
            return entry.label if entry else None

    def move(self, status: Status) -> UndoReport:
        """Undo the top entry that is `done`, or redo the top one that is `undone`."""
        undoing = status == "done"
        with self._held():
            self._store.prune()
            entry = self._store.latest(status, self._owner)
            if not entry:
                return UndoReport(summary=f"Nothing to {'undo' if undoing else 'redo'}.")
            rows = self._store.rows(entry)
            changes = [self._snapshot.change(row.path, row.before, row.after) for row in rows]
            shelf, created = self._shelf(entry), {change.path for change in new_packages(changes)}
            outcome = shelf.take_back(changes) if undoing else shelf.bring_back(changes)
            if outcome.failed:
                path, reason = min(outcome.failed.items())
                raise ToolError(f"could not restore {path!r}: {reason}; put that right, and run this again to finish")
            # A folder is known by its inode, which is new if the shelf is on another disk.
            back = [Row(c.path, None, c.after) for c in outcome.made if c.path in created and c.after]
            self._store.save(entry, "undone" if undoing else "done", back)
        shown = {row.path for row in rows if row.shown}
        shown -= {folder for path in shown for folder in parents(path)}
        return UndoReport(
            entry.label,
            [change.path for change in outcome.made if change.path in shown],
            sorted(shown.intersection(outcome.conflicts)),
            sorted(shown.intersection(outcome.uncovered) | {row.path for row in rows if row.partial}),
            f"{'Undid' if undoing else 'Redid'}: {entry.label}",
        )

    def recover(self) -> None:
        """Finish what a crash left. Call with the lock held."""
        if path := _read_marker(self._folder / "writing"):
            with suppress(OSError):
                self._tree.remove(draft_of(path))
            (self._folder / "writing").unlink()
        command, swapped = self._folder / "command", self._folder / "swapped"
        if (not self._command_ended or self._command_ended.is_set()) and (note := _read_marker(command)):
            fields, paths = note
            request = Request("")
            request.id, _, request.label = fields
            request.swapped = set(paths)
            self._adopt(request, self._store.rows(Entry(*fields)))
            self._collect(request, command.stat().st_mtime + 2 * HEARTBEAT)
        if not self._swapping and (note := _read_marker(swapped)):
            entry = Entry(*note)
            rows = self._store.rows(entry)
            if restore(self._snapshot, [self._snapshot.change(*row[:3]) for row in rows]).failed:
                self._store.save(entry, "undone")
            else:
                self._store.drop(entry)
            swapped.unlink()

    def _collect(self, request: Request, died: float | None = None) -> list[Change]:
        """Record what the running command changed, and return all of it but caches and build output."""
        ignore = self._ignore(request)
        self._snapshot.load()
        with self._store.transaction():
            batch = self._snapshot.command_changes(ignore)
            first = {change.path: change for change in batch} | request.net

            def is_new(path: str) -> bool:
                return path in first and not first[path].before

            shown = [
                change
                for change in batch
                if change.path in request.shown or not is_noise(change, self._policy, ignore, is_new)
            ]
            for change in batch:
                change.batch = batch
                status = died and change.after and change.after.kind != "folder" and self._tree.stat(change.path)
                if died and status and status.st_ctime > died:
                    change.after = State("file", 0, "written after the crash")  # so undo reports a conflict
            self._record(request, batch, {change.path for change in shown})
        (self._folder / "command").unlink(missing_ok=True)
        return shown

    def _note_installs(self, request: Request) -> None:
        """Packages that changed in place get an earlier state that the store lacks, so that undo names them."""
        for path, times in self._snapshot.package_times(self._package_times).items():
            earlier = request.net.get(path)
            if times != self._package_times[path] and not (earlier and not earlier.before):
                lost = State("opaque", 0, "before the install", packages=True)
                rows = [Row(path, lost, self._store.scanned(path))]
                self._store.save(self._entry(request), "done", rows)
                self._adopt(request, rows)

    def _record(self, request: Request, changes: Sequence[Change], shown: set[str]) -> None:
        rows = [request.row_for(each, each.path in shown) for each in changes if each.path not in request.swapped]
        if rows:
            self._store.save(self._entry(request), "done", rows)
        self._adopt(request, rows)
        if shown:
            (self._folder / "idle").unlink(missing_ok=True)

    def _adopt(self, request: Request, rows: Sequence[Row]) -> None:
        request.net.update((row.path, self._snapshot.change(row.path, row.before, row.after)) for row in rows)
        request.shown.update(row.path for row in rows if row.shown)
        request.partial.update(row.path for row in rows if row.partial)

    def _set_aside(self, changes: Sequence[Change], outcome: Outcome) -> None:
        """A new .git is not in the store, so it cannot be deleted; it is moved out of the project instead."""
        for change in changes:
            guarded = self._policy.is_read_only(name_of(change.path)) and not change.before
            if guarded and change.path in (*outcome.uncovered, *outcome.conflicts):
                source = self._policy.root / change.path
                if source.parent == source.parent.resolve():
                    shutil.move(source, self._folder / f"reverted-{time.time_ns()}{name_of(change.path)}")
                    for paths in (outcome.uncovered, outcome.conflicts):
                        paths[:] = [path for path in paths if change.path not in (path, *parents(path))]
                    outcome.made.append(change.reversed())

    def _shelf(self, entry: Entry) -> Shelf:
        return Shelf(self._snapshot, self._folder / SHELVES / entry.id)

    def _keep_for_redo(self, entry: Entry, made: Sequence[Change]) -> None:
        """Let `redo` bring back what these changes replaced."""
        rows = [Row(c.path, c.after, c.before, not c.is_structural or holds_packages(c.before)) for c in made]
        if rows:
            self._store.save(entry, "undone", rows)

    def _ignore(self, request: Request) -> Ignore:
        """The rules as they were before the request, which its commands therefore cannot change."""
        if not request.ignore:
            edited = [change for change in request.changes() if name_of(change.path) == ".gitignore"]
            request.ignore = Ignore(self._tree, {each.path: (each.old_text() or "").encode() for each in edited})
        return request.ignore

    def _prune(self, request: Request) -> None:
        if self._pruned_for != request.id:
            self._pruned_for = request.id
            self._store.prune()
            prune_shelves(self._folder / SHELVES)

    def _new_entry(self, label: str) -> Entry:
        return Entry(os.urandom(8).hex(), self._owner, label)

    def _entry(self, request: Request) -> Entry:
        return Entry(request.id, self._owner, request.label)

    def _mark(self, name: str, note: object) -> None:
        (self._folder / name).touch(0o600)
        with (self._folder / name).open("r+") as file:  # "w" would truncate, which makes ext4 flush on close
            file.truncate(file.write(json.dumps(note)))

    def _beat(self, ended: threading.Event) -> None:
        """The marker's time says when sai died, which tells a command's changes from the user's later ones."""
        while not ended.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._folder / "command")


def _read_marker(path: Path) -> Any:
    """A torn marker counts as none: what it announces had not begun."""
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())

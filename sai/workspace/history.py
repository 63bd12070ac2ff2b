"""Every write to the project: made under the folder's lock, and recorded first, so that it can be taken back."""

import os
import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.git.head import Head, head_of
from sai.workspace import system
from sai.workspace.changes import Change, State, is_folder, is_opaque
from sai.workspace.lock import FolderLock
from sai.workspace.report import Names, UndoReport, about_head
from sai.workspace.request import Request, Role, Row
from sai.workspace.restore import Keeping, Outcome, clear_drafts, restore
from sai.workspace.shelf import Shelf
from sai.workspace.states import state_for
from sai.workspace.store import Entry, Intent, Status, Store
from sai.workspace.tree import Tree, parents

WRITING = "writing"
"""A marker file, by which a request can tell that there is something to recover without opening the store."""
MAX_STORED_AT_ONCE = 100_000_000

Step = tuple[Change, Role | None]
"""A change with no role is to a cache, and is not recorded."""


class History:
    """Its methods block."""

    def __init__(self, policy: Policy, folder: Path, lock: FolderLock) -> None:
        self._policy = policy
        self._tree = Tree(policy.root)
        self._folder = folder
        self._lock = lock
        self._owner = os.urandom(8).hex()
        self._turn = threading.RLock()
        self._pruned_for = ""

    @cached_property
    def _store(self) -> Store:
        return Store(self._folder)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Be the one writer, having finished what a crash left."""
        with self._lock, self._turn:
            try:
                self._recover()
                yield
            except OSError as error:
                raise ToolError(f"cannot write in {self._policy.root} or {self._folder}: {error.strerror}") from error

    def rest(self) -> None:
        """Give back the store's descriptors: a process may hold hundreds of idle agents."""
        with self._turn:
            if "_store" in vars(self):
                self._store.close()

    def change_of(self, row: Row) -> Change:
        """A stored row as a change, whose contents are read from the store when needed."""
        return Change(row.path, row.before, row.after, self._store.content, self._policy.is_secret(row.path))

    def reopened(self, request_id: str, label: str) -> Request:
        """A request that another process left unfinished."""
        request = Request(label)
        request.id = request_id
        with self.held():
            request.rows = {row.path: row for row in self._store.rows(request_id)}
        return request

    def shelved(self, request: Request, path: str, state: State) -> Path:
        """Where a version that the request replaced is, if the store does not have it."""
        return Shelf(self._folder, request.id).place_of(path, state)

    def apply(
        self, request: Request, steps: Sequence[Step], view: Tree | None = None, unkept: Collection[str] = ()
    ) -> Outcome:
        """Make these changes where the files are still as they expect. New content comes from them or from `view`."""
        with self.held():
            entry = self._entry(request)
            rows = self._rows(request, steps)
            disposable = self._disposable(request, steps, rows).union(unkept)
            keeping = Keeping(self._store.has, Shelf(self._folder, entry.id), view, disposable)
            changes = [self.change_of(_row(change, Role.QUIET)) for change, _ in steps]
            with self._announced(entry, changes, rows, steps):
                outcome = restore(self._tree, changes, keeping)
                made = [rows[each.path]._replace(after=each.after) for each in outcome.made if each.path in rows]
                self._record(request, made, keeping.shelf)
            return outcome

    def adopt(self, request: Request, steps: Sequence[Step], originals: Tree | None = None) -> None:
        """Record changes that are already made. What they replaced comes from them or from `originals`."""
        with self.held():
            rows, shelf = self._rows(request, steps), Shelf(self._folder, request.id)
            disposable = self._disposable(request, steps, rows)
            with self._store.transaction(durable=True):
                self._store_contents(steps)
                wanted = [change.reversed() for change, _ in steps if change.path not in disposable]
                self._shelve(wanted, originals, shelf)
                self._record(request, list(rows.values()), shelf)

    def take_back(self, request: Request, steps: Sequence[Step], originals: Tree) -> Outcome:
        """Revert changes that are made but not recorded, so that `redo` can bring them back."""
        with self.held():
            entry = Entry(os.urandom(8).hex(), self._owner, f"what was reverted during: {request.label}")
            rows = [_row(change, role) for change, role in steps if role is not None]
            keeping = Keeping(self._store.has, Shelf(self._folder, entry.id), originals)
            changes = [self.change_of(row).reversed() for row in rows]
            self._store.save(entry, "undone", rows)
            with self._announced(entry, changes, {}, steps):
                return restore(self._tree, changes, keeping)

    def offer(self, request: Request, steps: Sequence[Step], view: Tree) -> None:
        """Keep changes that were not made, so that `redo` can make them."""
        with self.held(), self._store.transaction(durable=True):
            entry = Entry(os.urandom(8).hex(), self._owner, f"what was not applied during: {request.label}")
            shelf = Shelf(self._folder, entry.id)
            self._store_contents(steps)
            self._shelve([change for change, role in steps if role is not None], view, shelf)
            rows = [_row(change, role) for change, role in steps if role is not None]
            self._store.save(entry, "undone", rows, shelf.added_bytes)

    def note_head(self, request: Request, earlier: Head | None) -> None:
        """Record it if git's HEAD is no longer where it was before a command."""
        now = head_of(self._policy.root)
        if earlier and now != earlier:
            with self.held():
                self._store.save(self._entry(request), "done")
                self._store.set_head(request.id, now, earlier)
                request.moved_head = True
                (self._folder / "idle").unlink(missing_ok=True)

    def without_room(self, request: Request, steps: Sequence[Step]) -> list[str]:
        """The paths whose old versions would have to be copied to another disk, if that cannot hold them all."""
        if self._folder.stat().st_dev == self._policy.root.stat().st_dev:
            return []
        disposable = self._disposable(request, steps, self._rows(request, steps))
        sizes = {}
        for change, _ in steps:
            if change.before and not is_folder(change.before) and change.path not in disposable:
                with suppress(OSError):
                    sizes[change.path] = system.size_of(self._policy.root / change.path)
        excess = sum(sizes.values()) - shutil.disk_usage(self._folder).free * 0.9
        largest = []
        for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0:
                largest.append(path)
                excess -= sizes[path]
        return largest

    def next_undo(self) -> str | None:
        """The label of the request that an undo would take back; None if there is none."""
        with self.held():
            self._store.prune()
            entry = self._store.latest("done", self._owner)
            return entry.label if entry else None

    def move(self, status: Status, only: str = "") -> UndoReport:
        """Undo the top entry that is `done`, or redo the top one that is `undone`; or `only` the one with this id."""
        undoing = status == "done"
        with self.held():
            self._store.prune()
            entry = self._store.latest(status, self._owner, only)
            if not entry:
                return UndoReport(summary=f"Nothing to {'undo' if undoing else 'redo'}.")
            rows = self._store.rows(entry.id)
            outcome = self._replay(entry, rows, undoing)
            left_at, moved_from = self._store.heads(entry)
        names, head = Names(rows), head_of(self._policy.root)
        uncovered = names.of([*outcome.uncovered, *(row.path for row in rows if row.partial)])
        notes = about_head(moved_from, left_at, head) if undoing else []
        if notes and moved_from:
            uncovered = sorted({*uncovered, ".git"})
        if undoing and any(row.role == Role.PRESUMED for row in rows):
            notes.append("A command ran in place. If you saved any of these meanwhile, `sai redo` brings it back.")
        restored = names.of(change.path for change in outcome.made)
        summary = f"{'Undid' if undoing else 'Redid'}: {entry.label}"
        return UndoReport(entry.label, restored, names.of(outcome.conflicts), uncovered, summary, notes)

    def _replay(self, entry: Entry, rows: list[Row], backwards: bool) -> Outcome:
        # A new repository may hold the user's commits by now.
        repositories = [row.path for row in rows if self._policy.is_read_only(row.path) and backwards]
        phases = _in_phases([row for row in rows if row.path not in repositories])
        changes = [[self.change_of(row) for row in phase] for phase in phases]
        if backwards:
            changes = [[change.reversed() for change in phase] for phase in reversed(changes)]
        keeping = Keeping(self._store.has, Shelf(self._folder, entry.id))
        outcome = Outcome([], [], repositories, {})
        with self._announced(entry, [change for phase in changes for change in phase], {}, ()):
            for phase in changes:
                outcome.extend(restore(self._tree, phase, keeping))
            # What comes back from another disk has a new inode.
            made = {change.path: change.reversed() if backwards else change for change in outcome.made}
            rows = [_with_states(row, made[row.path], backwards) for row in rows if row.path in made]
            status: Status = "undone" if backwards != bool(outcome.failed) else "done"
            self._store.save(entry, status, rows, keeping.shelf.added_bytes)
        if outcome.failed:
            path, reason = min(outcome.failed.items())
            raise ToolError(f"could not restore {path!r}: {reason}; put that right, and run this again to finish")
        return outcome

    @contextmanager
    def _announced(
        self, entry: Entry, changes: Sequence[Change], rows: dict[str, Row], steps: Sequence[Step]
    ) -> Iterator[None]:
        """Inside, the disk holds what is about to be written. If the block fails, the next writer records it."""
        intended = [rows.get(change.path) or _row(change, Role.QUIET) for change in changes]
        (self._folder / WRITING).touch(0o600)
        with self._store.transaction(durable=True):
            self._store_contents(steps)
            self._store.announce(Intent(entry, intended, list(rows)))
        yield
        self._store.announce(None)
        (self._folder / WRITING).unlink()

    def _recover(self) -> None:
        """Record what an interrupted write had done, by looking."""
        intent = self._store.announced()
        if intent is None:
            return
        shelf = Shelf(self._folder, intent.entry.id)
        changes = {row.path: self.change_of(row) for row in intent.rows}
        clear_drafts(self._tree, list(changes.values()), Keeping(self._store.has, shelf))
        earlier, recorded = {row.path: row for row in self._store.rows(intent.entry.id)}, set(intent.recorded)
        rows = []
        for row in (row for row in intent.rows if row.path in recorded):
            now = state_for(changes[row.path], self._tree)
            known = earlier.get(row.path)
            if now != row.before and not (known and known.after == row.after):
                rows.append(row._replace(after=now and row.after).after_earlier(known))
        with self._store.transaction():
            if rows:
                self._store.save(intent.entry, "done", rows, shelf.added_bytes)
                (self._folder / "idle").unlink(missing_ok=True)
            self._store.announce(None)
        (self._folder / WRITING).unlink(missing_ok=True)

    def _rows(self, request: Request, steps: Sequence[Step]) -> dict[str, Row]:
        return {
            change.path: _row(change, role)
            for change, role in steps
            if role is not None and not request.created_folder_around(change.path)
        }

    def _disposable(self, request: Request, steps: Sequence[Step], rows: dict[str, Row]) -> set[str]:
        """The paths whose old version undo will never want: it is a cache, or the request's own earlier work."""
        originals = request.originals()

        def is_own(change: Change) -> bool:
            earlier = request.rows.get(change.path)
            return earlier is not None and earlier.after == change.before and change.before not in originals

        return {change.path for change, _ in steps if change.path not in rows or is_own(change)}

    def _store_contents(self, steps: Sequence[Step]) -> None:
        """Both sides of what is reviewed, for diffs and old views. Whatever does not fit goes to the shelf instead."""
        room = MAX_STORED_AT_ONCE
        for change, role in steps:
            if not (role and role.is_work):
                continue
            for state in change.states:
                data = None if self._store.has(state.digest) else change.content(state.digest)
                if data is not None and len(data) <= room:
                    self._store.keep(state.digest, data)
                    room -= len(data) if len(data) > MAX_STORED_AT_ONCE / 1000 else 0

    def _shelve(self, changes: Sequence[Change], source: Tree | None, shelf: Shelf) -> None:
        """Keep the `after` version of each change, which `source` holds."""
        for change in changes if source else ():
            state = change.after
            is_wanted = state and not is_folder(state) and not self._store.has(state.digest)
            if source and state and is_wanted and state_for(change, source) == state:
                shelf.put(source.root / change.path, change.path, state)
        shelf.sync()

    def _record(self, request: Request, rows: Sequence[Row], shelf: Shelf) -> None:
        net = [row.after_earlier(request.rows.get(row.path)) for row in rows]
        request.rows.update((row.path, row) for row in net)
        if net:
            with self._store.transaction():
                self._store.save(self._entry(request), "done", net, shelf.added_bytes)
                self._store.set_head(request.id, head_of(self._policy.root))
        if any(row.role for row in net):
            (self._folder / "idle").unlink(missing_ok=True)

    def _entry(self, request: Request) -> Entry:
        if self._pruned_for != request.id:
            self._pruned_for = request.id
            self._store.prune()
        return Entry(request.id, self._owner, request.label)


def _row(change: Change, role: Role) -> Row:
    return Row(change.path, change.before, change.after, role)


def _with_states(row: Row, made: Change, backwards: bool) -> Row:
    return row._replace(before=made.before) if backwards else row._replace(after=made.after)


def _in_phases(rows: list[Row]) -> list[list[Row]]:
    """What changed inside a folder before it went, then the rest, then what changed inside one after it came."""
    went = {row.path for row in rows if is_opaque(row.before) or (row.before and is_opaque(row.after))}
    came = {row.path for row in rows if is_opaque(row.after)}
    early, rest, late = [], [], []
    for row in rows:
        around = parents(row.path)
        if not went.isdisjoint(around):
            early.append(row)
        elif not came.isdisjoint(around):
            late.append(row)
        else:
            rest.append(row)
    return [early, rest, late]

"""Private views of the project: which way of making one suits, and what it shows."""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.git.head import Head, head_of
from sai.workspace import system
from sai.workspace.changes import Change, State, is_folder
from sai.workspace.clone import Clone, InPlace, Needs
from sai.workspace.history import History
from sai.workspace.ignore import Ignore
from sai.workspace.overlay import Overlay
from sai.workspace.request import Request
from sai.workspace.stage import Slot, Stage, remove_abandoned_slots
from sai.workspace.tree import Tree, parents
from sai.workspace.work import Work

RUNNING = "running"
"""A marker file for a command whose effects outlive a killed sai. Its time says when sai was last alive."""
HEARTBEAT = 0.04

StageKind = Literal["overlay", "clone", "in-place"]


class Views:
    """`folder` is the project's in the state folder. The methods block."""

    def __init__(self, policy: Policy, history: History, folder: Path, is_private: Callable[[str], bool]) -> None:
        self._policy = policy
        self._history = history
        self._marker = folder / RUNNING
        self._is_private = is_private
        self._has_tidied = False

    @cached_property
    def overlay_problem(self) -> str:
        """Why there can be no overlay on this project; empty if there can."""
        with _explained():
            stage = Overlay(self._policy.root, Slot.first_free(self._policy.root, "overlay"))
            try:
                return stage.problem()
            finally:
                stage.close()

    @property
    def is_announced(self) -> bool:
        """Whether a command is marked as running. Unless someone holds the folder's lock, its sai was killed."""
        return self._marker.exists()

    def open(self, kind: StageKind, needs: Needs, request: Request, ignore: Ignore) -> Work:
        """The caller closes its stage."""
        with _explained():
            if not self._has_tidied:
                self._has_tidied = True
                remove_abandoned_slots()
            stage = self._stage(kind, needs, Slot.first_free(self._policy.root, kind))
            try:
                stage.prepare()
            except BaseException:
                stage.close()
                raise
        return Work(stage, self._policy, self._history, request, ignore)

    def show(self, stage: Stage, changes: Sequence[Change], request: Request) -> None:
        """Let the view have each of these changes' `after` in place of what the project has."""
        wanted = {change.path: change for change in changes}
        with _explained():
            for path in sorted(wanted):
                state = wanted[path].after
                is_hidden = any(not is_folder(wanted[each].after) for each in parents(path) if each in wanted)
                # Hiding what was never there would only leave empty folders around it.
                if not is_hidden and (state or stage.original.stat(path)):
                    stage.make_room(path)
                if state and not is_hidden:
                    self._write(stage.written.root / path, wanted[path], state, request)

    @contextmanager
    def announced(self, work: Work, kind: StageKind, needs: Needs, request: Request) -> Iterator[None]:
        """Inside, a killed sai leaves enough for the next one to record the command. Hold the folder's lock."""
        head, ended = head_of(self._policy.root), threading.Event()
        note = [kind, needs, str(work.stage.slot.folder), request.id, request.label, head]
        with _explained():
            self._marker.touch(0o600)
            self._marker.write_text(json.dumps(note))
            system.sync([self._marker, self._marker.parent], self._marker.parent)
        threading.Thread(target=self._beat, args=(ended,), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            work.abandon()
            self._history.note_head(request, head)
            self._marker.unlink()

    def recover(self) -> None:
        """Record the command that a killed sai was running. Hold the folder's lock."""
        # A torn marker counts as none, since its command had not begun.
        with suppress(FileNotFoundError, ValueError):
            kind, needs, folder, request_id, label, head = json.loads(self._marker.read_bytes())
            request = self._history.reopened(request_id, label)
            stage = self._stage(kind, Needs(*needs), Slot(Path(folder)))
            try:
                stage.resume()
                work = Work(stage, self._policy, self._history, request, Ignore(Tree(self._policy.root)))
                work.offers_the_rest = True
                work.abandon(self._marker.stat().st_mtime_ns + int(2 * HEARTBEAT * 10**9))
                self._history.note_head(request, head and Head(*head))
            finally:
                stage.close()
        self._marker.unlink(missing_ok=True)

    def _stage(self, kind: StageKind, needs: Needs, slot: Slot) -> Stage:
        if kind == "overlay":
            return Overlay(self._policy.root, slot)
        return (Clone if kind == "clone" else InPlace)(self._policy, slot, needs, self._is_private)

    def _write(self, place: Path, change: Change, state: State, request: Request) -> None:
        """The file gets the present time, so that a build tool takes nothing made from the project's for fresh."""
        place.unlink(missing_ok=True)
        data = change.content(state.digest)
        if state.kind == "folder":
            place.mkdir()
        elif state.kind == "link" and data is not None:
            place.symlink_to(os.fsdecode(data))
        elif state.kind == "file" and data is not None:
            place.write_bytes(data)
            place.chmod(state.mode)
        elif os.path.lexists(kept := self._history.shelved(request, change.path, state)):
            shutil.copy(kept, place, follow_symlinks=False)

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._marker)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "free some space, or set XDG_CACHE_HOME to a writable folder"
        raise ToolError(
            f"Nothing was run: sai cannot make a private view of the project ({error}); {remedy}"
        ) from error

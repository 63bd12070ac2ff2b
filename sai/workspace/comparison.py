"""What a command wrote: the two sides of its stage, compared."""

import copy
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sai.core.policy import Policy
from sai.workspace.changes import Change, State, digest_of, is_folder
from sai.workspace.kinds import Kinds
from sai.workspace.stage import Stage, Touched
from sai.workspace.states import changed_since, look, opaque_state
from sai.workspace.tree import MAX_DEPTH, Tree


class Differences(NamedTuple):
    """All that a command changed."""

    changes: list[Change]
    clashes: set[str]
    """Those of their paths that someone else changed too, while the command ran."""
    retimed: dict[str, int]
    """Files that it only gave a new time, as `touch` does to force a build."""


def compare(stage: Stage, policy: Policy, kinds: Kinds, wanted: Callable[[str], bool] = bool) -> Differences:
    """The changes to the `wanted` paths, in order. Their content is read from the stage when it is asked for."""
    comparison = _Comparison(stage, policy, kinds, wanted)
    try:
        for touched in stage.touched():
            comparison.add(touched)
    finally:
        if stage.in_place:
            comparison.close_folders()
    comparison.found.changes.sort(key=lambda change: change.path)
    return comparison.found


class _Comparison:
    def __init__(self, stage: Stage, policy: Policy, kinds: Kinds, wanted: Callable[[str], bool]) -> None:
        self.stage = stage
        self.kinds = kinds
        self.wanted = wanted
        self.found = Differences([], set(), {})
        self.opened: dict[str, int] = {}
        self.original_policy = _moved(policy, stage.original)
        self.written_policy = _moved(policy, stage.written)

    def add(self, touched: Touched) -> None:
        path = touched.path
        old, new = self.stage.original.stat(path), self.stage.written.stat(path)
        if not (self.wanted(path) or _is_dir(old) or _is_dir(new)):
            return
        before, after = self._states(path, old, new)
        if before != after and self.wanted(path):
            self._note(touched, before, after, old)
        elif old and new and before and before.kind == "file" and old.st_mtime_ns != new.st_mtime_ns:
            self.found.retimed[path] = new.st_mtime_ns
        if new and is_folder(after) and new.st_mode & 0o700 != 0o700:
            self.opened[path] = new.st_mode
            self.stage.written.set_mode(path, new.st_mode | 0o700)
        if touched.whole and path.count("/") < MAX_DEPTH:
            names = _names(self.stage.original, path, before) | _names(self.stage.written, path, after)
            for name in names:
                self.add(Touched(f"{path}/{name}"))

    def close_folders(self) -> None:
        for path, mode in reversed(self.opened.items()):
            self.stage.written.set_mode(path, mode)

    def _states(
        self, path: str, old: os.stat_result | None, new: os.stat_result | None
    ) -> tuple[State | None, State | None]:
        before = self.stage.unread_before(path) or look(self.stage.original, path)[0]
        after = (new and self.stage.unread_after(path, new)) or look(self.stage.written, path)[0]
        if new and stat.S_ISSOCK(new.st_mode) and not before:
            return None, None  # Its server has ended.
        if new and is_folder(after) and not is_folder(before) and self._moves_whole(path, self.written_policy):
            after = opaque_state(path, new, self.written_policy.holds_packages(path))
        if old and is_folder(before) and not after and self._moves_whole(path, self.original_policy):
            before = opaque_state(path, old, self.original_policy.holds_packages(path))
        return before, after

    def _moves_whole(self, path: str, policy: Policy) -> bool:
        """Whether a folder that came or went is one change, and not one for each of its thousands of files."""
        kind = self.kinds.of_folder(path)
        is_outermost = self.kinds.of_folder(path.rpartition("/")[0]) == "source"
        return kind in ("guarded", "cache") or (kind == "packages" and is_outermost and policy.holds_packages(path))

    def _note(self, touched: Touched, before: State | None, after: State | None, old: os.stat_result | None) -> None:
        path, stage = touched.path, self.stage

        def content(digest: str) -> bytes | None:
            """None if the file has changed again."""
            with suppress(OSError):
                data = look(stage.written if after and digest == after.digest else stage.original, path)[1]
                return data if data is not None and digest_of(data) == digest else None
            return None

        secret = self.original_policy.is_secret(path) or self.written_policy.is_secret(path)
        self.found.changes.append(Change(path, before, after, content, secret))
        if not stage.in_place:
            was_deleted = touched.existed and not old and after
            is_file = before and before.kind in ("file", "link")
            was_saved = old and is_file and changed_since(old, stage.started)
            if was_deleted or was_saved:
                self.found.clashes.add(path)


def _moved(policy: Policy, tree: Tree) -> Policy:
    """The same rules, applied to the files of one side."""
    moved = copy.copy(policy)
    moved.root = tree.root
    return moved


def _is_dir(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _names(tree: Tree, path: str, state: State | None) -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return set(os.listdir(tree.root / path)) if is_folder(state) else set()
    return set()

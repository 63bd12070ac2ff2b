"""One command's writes, from its stage to the project."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from sai.core.policy import Policy
from sai.core.view import View
from sai.workspace.changes import Change, State, is_folder, is_opaque
from sai.workspace.comparison import Differences, compare
from sai.workspace.history import History, Step
from sai.workspace.ignore import Ignore
from sai.workspace.kinds import Kind, Kinds, is_artifact
from sai.workspace.request import Request, Role
from sai.workspace.restore import Outcome
from sai.workspace.stage import Stage
from sai.workspace.states import changed_since, retired
from sai.workspace.tree import name_of, parents


class Work:
    """Run the command in `view`, `collect`, and then `settle`. Its methods block."""

    def __init__(self, stage: Stage, policy: Policy, history: History, request: Request, ignore: Ignore) -> None:
        self.stage = stage
        self.offers_the_rest = False
        """The command could change .git, so whatever is not applied must be kept: it may be a popped stash."""
        self.was_offered = False
        self.edited: Collection[str] = ()
        """Paths that count as sources wherever they lie, because a file tool wrote them."""
        self._policy = policy
        self._history = history
        self._request = request
        self._ignore = ignore
        self._kinds = Kinds(policy, ignore, stage.written.root)
        self._found = Differences([], set(), {})
        self._kind_of: dict[str, Kind] = {}
        self._is_collected = self._is_settled = False

    @property
    def view(self) -> View:
        """What the sandbox shows the command in place of the project."""
        return self.stage.view

    @property
    def everything(self) -> list[Change]:
        """All the changes that `collect` found, whatever their kind."""
        return self._found.changes

    @property
    def clashes(self) -> list[str]:
        """The paths whose changes cannot be applied, because someone else changed them while the command ran."""
        return sorted(self._found.clashes)

    def changes(self, kind: Kind) -> list[Change]:
        """Those of this kind that can be applied."""
        found = self._found
        return [each for each in found.changes if self._kind_of[each.path] == kind and each.path not in found.clashes]

    def worth_naming(self, paths: Collection[str]) -> list[str]:
        """Those of these paths that are no caches, new build output or mere folders."""
        wanted = set(paths)
        named = [each for each in self._found.changes if each.path in wanted and self._role(each)]
        return [change.path for change in named if not all(map(is_folder, change.states))]

    def written_at(self, change: Change) -> Path:
        """Where the new version lies on the stage."""
        return self.stage.written.root / change.path

    def collect(self, wanted: Callable[[str], bool] = bool) -> None:
        """Compare the two sides of the stage, for the paths that are `wanted`."""
        self._found = compare(self.stage, self._policy, self._kinds, wanted)
        self._is_collected = True
        # A command that ran in place must not have hidden its work by ignoring it.
        for change in self._found.changes:
            if name_of(change.path) == ".gitignore":
                self._ignore.assume(change.path, (change.old_text() or "").encode())
        self._kinds = Kinds(self._policy, self._ignore, self.stage.written.root)
        befores = {change.path: change.before for change in self._found.changes}

        def is_new(path: str) -> bool:
            earlier = self._request.rows.get(path)
            return not earlier.before if earlier else path in befores and not befores[path]

        moved = {change.before for change in self._found.changes if is_opaque(change.before)}
        moved &= {change.after for change in self._found.changes}
        for change in self._found.changes:
            earlier = self._request.rows.get(change.path)
            is_own = earlier is not None and earlier.after == change.before
            is_lost = not (change.after or change.before in moved or is_own)
            if change.before and is_opaque(change.before) and is_lost:
                change.before = retired(change.before)
            if moved.intersection(change.states):
                self._kind_of[change.path] = "moved"
            elif change.path in self.edited or (earlier and earlier.role.is_work):
                self._kind_of[change.path] = "source"
            else:
                self._kind_of[change.path] = self._kinds.of_change(change, is_new)

    def without_room(self, refused: Collection[Change]) -> list[str]:
        """The paths whose old versions undo has no room for, if all but `refused` were applied."""
        return (
            [] if self.stage.in_place else self._history.without_room(self._request, self._steps(self._taken(refused)))
        )

    def settle(self, refused: Collection[Change] = (), unkept: Collection[str] = ()) -> Outcome:
        """Leave in the project all but what was refused, and what depends on that.

        The outcome is that of applying the rest or, after a command that ran in place, of reverting the refused.
        """
        self._is_settled = True
        taken = self._taken(refused)
        if self.stage.in_place:
            self._history.adopt(self._request, self._steps(taken), self.stage.original)
            rest = self._steps(self._all_but(taken))
            if not rest:
                return Outcome([], [], [], {})
            return self._history.take_back(self._request, rest, self.stage.original)
        outcome = Outcome([], [], [], {})
        if taken:
            outcome = self._history.apply(self._request, self._steps(taken), self.stage.written, unkept)
        if not refused:
            self._pass_on_times()
        self._offer(self._all_but(outcome.made))
        return outcome

    def install(self) -> None:
        """Apply the changes to installed packages, and no others."""
        if changes := self.changes("packages"):
            self._history.apply(self._request, self._steps(changes), self.stage.written)

    def abandon(self, died: int | None = None) -> None:
        """End without a review. `died` is when sai did, if it was killed: later writes are not the command's."""
        if self._is_settled or not (self.stage.in_place or self.offers_the_rest):
            return
        if not self._is_collected:
            self.collect()
        if died and self.stage.in_place:
            for change in self._found.changes:
                status = self.stage.written.stat(change.path)
                if status and not is_folder(change.after) and changed_since(status, died):
                    change.after = State("file", 0, "written after the crash")  # So undo reports a conflict.
        self.settle(() if self.stage.in_place else self._found.changes)

    def by_products(self, is_report: Callable[[str], bool]) -> list[Step]:
        """What a run of sai's own may leave: the tools' caches and these reports. Undo has no part in them."""

        def is_wanted(path: str) -> bool:
            return self._kinds.of_folder(path) == "cache" or is_report(path)

        self.collect(is_wanted)
        others = [*self.changes("source"), *self.changes("output")]
        reports = [each for each in others if each.after and is_report(each.path)]
        return [(change, None) for change in (*self._caches(), *reports)]

    def _taken(self, refused: Collection[Change]) -> list[Change]:
        unwanted = {change.path for change in refused}
        kinds: tuple[Kind, ...] = ("source", "packages", "guarded", "moved")
        taken = [change for kind in kinds for change in self.changes(kind) if change.path not in unwanted]
        if not any(self._kind_of[path] in ("source", "output") for path in unwanted):
            return [*taken, *self.changes("output"), *(each for each in self._caches() if each.path not in unwanted)]
        # What was built from a refused change would pass for fresh, and a folder goes or comes only with its files.
        accepted = [change for change in taken if self._kind_of[change.path] == "source" and not change.is_structural]
        if not accepted:
            return []
        holders = {folder for change in accepted for folder in parents(change.path)}
        folders = [change for change in self.changes("source") if change.is_structural and change.path in holders]
        return [*accepted, *folders, *(each for each in taken if self._kind_of[each.path] in ("packages", "guarded"))]

    def _caches(self) -> list[Change]:
        """All or none: two builds' files do not mix."""
        is_contested = any(self._kind_of[path] == "cache" for path in self._found.clashes)
        return [] if is_contested else self.changes("cache")

    def _all_but(self, changes: Collection[Change]) -> list[Change]:
        paths = {change.path for change in changes}
        return [change for change in self._found.changes if change.path not in paths]

    def _steps(self, changes: Collection[Change]) -> list[Step]:
        return [(change, self._role(change)) for change in changes]

    def _role(self, change: Change) -> Role | None:
        kind = self._kind_of[change.path]
        if kind == "cache":
            return None
        if kind == "packages":
            return Role.NAMED
        if kind == "output":
            earlier = self._request.rows.get(change.path)
            original = earlier.before if earlier else change.before
            replaces_a_file = original and not is_folder(original)
            return Role.NAMED if replaces_a_file and not is_artifact(change.path) else Role.QUIET
        if kind == "moved":
            return Role.QUIET
        return Role.PRESUMED if self.stage.in_place else Role.REVIEWED

    def _offer(self, changes: list[Change]) -> None:
        wanted = [change for change in changes if self._kind_of[change.path] == "source"]
        if self.offers_the_rest and not all(change.is_structural for change in wanted):
            self._history.offer(self._request, self._steps(wanted), self.stage.written)
            self.was_offered = True

    def _pass_on_times(self) -> None:
        for path, mtime in self._found.retimed.items():
            with suppress(OSError), self.stage.original.beside(path) as (folder, name):
                if not changed_since(os.stat(name, dir_fd=folder, follow_symlinks=False), self.stage.started):
                    os.utime(name, ns=(mtime, mtime), dir_fd=folder, follow_symlinks=False)

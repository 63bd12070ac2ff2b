"""What a model would otherwise spend its first steps finding out: the date, git's state, the layout and the check."""

import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from sai.core.folders import GENERATED_FOLDERS
from sai.core.messages import Message
from sai.core.policy import READ_ONLY_NAMES
from sai.core.text import one_line
from sai.git.command import GitError
from sai.git.head import head_of
from sai.git.repository import find_repository
from sai.git.state import Reader
from sai.workspace.ignore import Ignore
from sai.workspace.workspace import Workspace
lazy from sai.code.map.listing import listing
lazy from sai.code.map.ranking import ranked_files

GIT_SECONDS = 2
MOST_UNCOMMITTED = 12
LAYOUT_CHARACTERS = 600
MOST_AT_THE_TOP = 200
MOST_OPENED = 20
SMALL_FOLDER = 12

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Orientation:
    """Finds the facts about a project for one request. Its methods block."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()

    def git_state(self) -> str:
        """The branch, and what is not committed."""
        root = self._workspace.root
        repository, head = find_repository(root), head_of(root)
        if not (repository and head):
            return "Git: no repository"
        branch = one_line(head.ref.removeprefix("refs/heads/"), 100)
        parts = [f"branch {branch}" if branch else f"detached at {head.commit[:7]}"]
        begun = {name for mark, name in _OPERATIONS.items() if os.path.exists(f"{repository.git_dir}/{mark}")}
        parts += [f"{name} in progress" for name in sorted(begun)]
        if self._git:
            with suppress(GitError):  # In a huge tree the model can ask, if it needs to know.
                parts.append(self._uncommitted(self._git))
        return f"Git: {', '.join(parts)}"

    def layout(self) -> str:
        """The top of the tree, with small folders opened while there is room. It costs the same in any size of tree."""
        ignore = Ignore(self._workspace.tree)
        shown = self._entries("", ignore, MOST_AT_THE_TOP)
        waiting = deque(path for path in shown if path.endswith("/") and not path.startswith("."))
        for _ in range(MOST_OPENED):
            if not waiting:
                break
            folder = waiting.popleft()
            inner = self._entries(folder, ignore, SMALL_FOLDER)
            if inner and len(inner) < SMALL_FOLDER and len(", ".join([*shown, *inner])) <= LAYOUT_CHARACTERS:
                at = shown.index(folder)
                shown[at : at + 1] = inner
                waiting += [path for path in inner if path.endswith("/") and len(inner) == 1]
        return f"Files: {_within(shown, LAYOUT_CHARACTERS) or 'none'}"

    def _entries(self, folder: str, ignore: Ignore, most: int) -> list[str]:
        """Up to `most` of those that the model may see: folders first, each with a final slash, dotted names last."""
        workspace, found = self._workspace, []
        with suppress(OSError), os.scandir(workspace.root / folder) as entries:
            found = [folder + each.name + "/" * each.is_dir(follow_symlinks=False) for each in entries]
        found.sort(key=lambda path: (path.startswith(f"{folder}."), not path.endswith("/"), path))

        def is_shown(path: str) -> bool:
            bare, policy = path.rstrip("/"), workspace.policy
            is_masked = policy.is_hidden(bare) if path.endswith("/") else policy.is_secret(bare)
            is_closed = is_masked or policy.is_read_only(bare) or policy.is_generated(bare)
            return not (is_closed or ignore.matches(path))

        return list(islice(filter(is_shown, found), most))

    def map_for(self, request: str, files: Sequence[str]) -> str:
        """Those of the `files`, with their symbols, that the request probably concerns."""
        workspace = self._workspace
        return listing(workspace, ranked_files(workspace, files, request, self._git), request)

    def files(self) -> list[str]:
        """All that the map may name, and any secret files, which it leaves out. git is the quicker in a large tree."""
        listed = self._git and self._git.value("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if not listed:
            return self._workspace.files()
        closed = GENERATED_FOLDERS | READ_ONLY_NAMES
        return [path for path in dict.fromkeys(listed.split("\0")) if path and closed.isdisjoint(path.split("/"))]

    @property
    def _git(self) -> Reader | None:
        with self._lock:  # Two threads ask at once, and each would have git list its settings.
            return self._reader

    @cached_property
    def _reader(self) -> Reader | None:
        if not find_repository(self._workspace.root):
            return None
        try:
            return Reader(self._workspace.root, GIT_SECONDS, direct=True)
        except GitError:
            return None

    def _uncommitted(self, git: Reader) -> str:
        policy = self._workspace.policy
        found = [each for each in git.uncommitted() if not policy.is_secret(each.path)]
        found = [each for each in found if not policy.is_generated(each.path.rstrip("/"))]
        if not found:
            return "clean"
        found.sort(key=lambda each: (not each.is_conflict, each.is_untracked))
        shown = [f"{each.code.strip()} {one_line(each.path)}" for each in found[:MOST_UNCOMMITTED]]
        more = f" and {len(found) - len(shown):,} more" if len(found) > len(shown) else ""
        return f"uncommitted: {', '.join(shown)}{more}"


def date() -> str:
    """Today, as a fact."""
    return f"Date: {time.strftime('%Y-%m-%d')}"


def news_among(facts: Sequence[str], visible: Sequence[Message]) -> str:
    """Those facts, each a line of `Label: value`, that differ from what the model can still see of them."""
    openings = [each.content.removesuffix(each.request) for each in visible if each.request]
    told = {line.partition(": ")[0]: line for text in openings for line in text.split("\n")}
    return "\n".join(fact for fact in facts if fact and told.get(fact.partition(": ")[0]) != fact)


def _within(names: Sequence[str], room: int) -> str:
    shown: list[str] = []
    for name in map(one_line, names):
        room -= len(name) + 2
        if room < 0:
            return ", ".join([*shown, f"{len(names) - len(shown):,} more"])
        shown.append(name)
    return ", ".join(shown)

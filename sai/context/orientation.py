"""What a model would otherwise spend its first steps finding out: the date, git's state, the layout and the check."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from sai.core.messages import Message
from sai.core.text import one_line
from sai.git.command import GitError
from sai.git.head import head_of
from sai.git.repository import find_repository
from sai.git.state import Reader
from sai.workspace.workspace import Workspace

GIT_SECONDS = 2
MOST_UNCOMMITTED = 12
LAYOUT_CHARACTERS = 600
WHOLE_LAYOUT = 20
"""A project of up to this many files has each one named."""

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Orientation:
    """For one request. Its methods block."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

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
        with suppress(GitError):  # In a huge tree the model can ask, if it needs to know.
            parts += [self._uncommitted(self._git)] if self._git else []
        return f"Git: {', '.join(parts)}"

    def layout(self) -> str:
        """Folders with their numbers of files, and the files at the top."""
        files = self._files
        if len(files) <= WHOLE_LAYOUT:
            return f"Files: {_within(files, LAYOUT_CHARACTERS) or 'none'}"
        prefixes = _prefixes(files)
        sizes = Counter(prefixes[path] for path in files if prefixes[path])
        largest = sorted(sizes, key=lambda folder: (folder.startswith("."), folder.count("/"), -sizes[folder]))
        folders = _within([f"{folder} ({sizes[folder]})" for folder in largest], LAYOUT_CHARACTERS * 2 // 3)
        top = sorted((path for path in files if "/" not in path), key=lambda name: name.startswith("."))
        return f"Files: {', '.join(filter(None, (folders, _within(top, LAYOUT_CHARACTERS - len(folders)))))}"

    def map_for(self, request: str) -> str:
        """The files and symbols that the request probably concerns."""
        from sai.retrieval.map.listing import listing
        from sai.retrieval.map.ranking import ranked_files

        return listing(self._workspace, ranked_files(self._workspace, self._files, request, self._git), request)

    @cached_property
    def _files(self) -> list[str]:
        return self._workspace.files()

    @cached_property
    def _git(self) -> Reader | None:
        try:
            return Reader(self._workspace.root, GIT_SECONDS) if find_repository(self._workspace.root) else None
        except GitError:
            return None

    def _uncommitted(self, git: Reader) -> str:
        policy = self._workspace.policy
        found = [each for each in git.uncommitted() if not policy.is_secret(each.path)]
        found = [each for each in found if not policy.is_generated(each.path.rstrip("/"))]
        found.sort(key=lambda each: (not each.is_conflict, each.is_untracked))
        shown = [f"{each.code.strip()} {one_line(each.path)}" for each in found[:MOST_UNCOMMITTED]]
        more = f" and {len(found) - len(shown):,} more" if len(found) > len(shown) else ""
        return f"uncommitted: {', '.join(shown)}{more}" if found else "clean"


def date() -> str:
    """Today, as a fact."""
    return f"Date: {time.strftime('%Y-%m-%d')}"


def news_among(facts: Sequence[str], visible: Sequence[Message]) -> str:
    """Those facts, each a line of `Label: value`, that differ from what the model can still see of them."""
    openings = [each.content.removesuffix(each.request) for each in visible if each.request]
    told = {line.partition(": ")[0]: line for text in openings for line in text.split("\n")}
    return "\n".join(fact for fact in facts if fact and told.get(fact.partition(": ")[0]) != fact)


def _prefixes(files: Sequence[str]) -> dict[str, str]:
    """The folder to count each file under: `src/click/`, where `src/` alone would say nothing."""
    inner: dict[str, set[str]] = {}
    for path in files:
        top, _, rest = path.partition("/")
        if rest:
            inner.setdefault(top, set()).add(rest.partition("/")[0] + "/" * ("/" in rest))
    hollow = {top for top, names in inner.items() if len(names) <= 15 and all("/" in name for name in names)}
    prefixes = {}
    for path in files:
        *folders, _ = path.split("/", 2)
        prefixes[path] = "".join(f"{name}/" for name in folders[: 2 if folders and folders[0] in hollow else 1])
    return prefixes


def _within(names: Sequence[str], room: int) -> str:
    shown: list[str] = []
    for name in map(one_line, names):
        room -= len(name) + 2
        if room < 0:
            return ", ".join([*shown, f"{len(names) - len(shown):,} more"])
        shown.append(name)
    return ", ".join(shown)

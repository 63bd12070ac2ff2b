"""Git's ignore rules, read without running git: a repository's settings can make git run anything."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property

from sai.core.decoding import decode
from sai.workspace.tree import Tree, parents

MAX_RULES_BYTES = 1_000_000
MAX_INDEX_BYTES = 200_000_000

Rule = tuple[str, str, Callable[[str], object], bool]
"""What to put before a path, text that any match contains, the test, and whether a match is ignored."""


class Ignore:
    """`earlier` stands in for .gitignore files that have changed. A folder's path is given with a final slash."""

    def __init__(self, tree: Tree, earlier: Mapping[str, bytes] | None = None) -> None:
        self._tree = tree
        self._earlier = dict(earlier or {})
        self._rules: dict[str, list[tuple[int, list[Rule]]]] = {}

    def assume(self, path: str, data: bytes) -> None:
        """Take this for the text of a .gitignore, unless an earlier one was given."""
        if path not in self._earlier:
            self._earlier[path] = data
            self._rules.clear()

    def ignores(self, path: str) -> bool:
        return any(self.matches(f"{folder}/") for folder in parents(path.rstrip("/"))) or self.matches(path)

    def matches(self, path: str) -> bool:
        """Like `ignores`, for a path whose folder is known not to be ignored."""
        for start, rules in self._in_force(path[: path.rfind("/", 0, -1) + 1]):
            inner = path[start:]
            for lead, literal, test, ignored in rules:
                if literal in inner and test(lead + inner):
                    return ignored
        return False

    def tracks(self, folder: str) -> bool:
        """Whether git's index has a file in this folder. Each name there follows its length, in two bytes."""
        repository, lead = self._repository
        index = _bytes(repository, ".git/index", MAX_INDEX_BYTES)
        return bool(re.search(b"(?s)(?<=\0.)" + re.escape(os.fsencode(f"{lead}{folder}/")), index))

    def _in_force(self, folder: str) -> list[tuple[int, list[Rule]]]:
        """The rules for a folder's entries, strongest first, each group with where its own folder's path ends."""
        if folder not in self._rules:
            if folder:
                outer = self._in_force(folder[: folder.rfind("/", 0, -1) + 1])
            else:
                outer = [(0, _parse(data, lead)) for lead, data in self._outer_files]
            own = _parse(self._read(f"{folder}.gitignore"), "")
            self._rules[folder] = [(len(folder), own), *outer] if own else outer
        return self._rules[folder]

    def _read(self, path: str) -> bytes:
        return self._earlier[path] if path in self._earlier else _bytes(self._tree, path, MAX_RULES_BYTES)

    @cached_property
    def _repository(self) -> tuple[Tree, str]:
        """The repository that holds the project, and the project's path in it."""
        root = self._tree.root
        top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
        return Tree(top), "".join(f"{name}/" for name in root.relative_to(top).parts)

    @cached_property
    def _outer_files(self) -> list[tuple[str, bytes]]:
        repository, lead = self._repository
        starts = [0, *(len(folder) + 1 for folder in parents(lead))][:-1]
        files = [(lead[start:], f"{lead[:start]}.gitignore") for start in reversed(starts)]
        found = [(inner, _bytes(repository, path, MAX_RULES_BYTES)) for inner, path in files]
        found.append((lead, _bytes(repository, ".git/info/exclude", MAX_RULES_BYTES)))
        # A project that the repository around it ignores whole has nothing to do with that repository.
        disowned = lead and any(rule[2](inner) and rule[3] for inner, data in found for rule in _parse(data, ""))
        return [] if disowned else found


def _bytes(tree: Tree, path: str, limit: int) -> bytes:
    try:
        # Most folders have no such file, and the careful way to find that out opens every folder above.
        return tree.read(path, limit)[0] if os.access(f"{tree.root}/{path}", os.F_OK) else b""
    except OSError:
        return b""


def _parse(data: bytes, lead: str) -> list[Rule]:
    rules: list[Rule] = []
    for line in reversed(decode(data)[0].splitlines()):
        if not line.strip() or line.startswith("#"):
            continue
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        try:
            pattern = GitIgnoreSpecPattern(line)
        except (ValueError, re.error):
            continue  # as git does
        if pattern.regex:
            literal = "" if lead else max(re.split(r"\[.*\]|[*?/\\!\s]", line), key=len)
            # The library's pattern also matches whatever lies below a match, which would let `!folder/` free it all.
            exact = pattern.regex.pattern.replace("(?P<ps_d>/)", "/$")
            exact += "." if line.rstrip().endswith("/**") else ""
            rules.append((lead, literal, re.compile(exact).search, bool(pattern.include)))
    return rules

"""AGENTS.md or CLAUDE.md: the user's, the project's, and those of subfolders as the work reaches them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sai.core.decoding import decode, with_lf
from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.places import claude_folder, config_folder
from sai.core.policy import Policy

NAME = "AGENTS.md"
CLAUDE_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
"""Read in a folder that has no AGENTS.md."""
MAX_IMPORT_DEPTH = 5
MAX_CHARACTERS = 400_000
"""Of one folder's instructions, with all that they import."""

_CODE = re.compile(
    r"""(?msx)
      ^ [ \t]* (```|~~~) .*? (?: ^ [ \t]* \1 | \Z )  # a fenced block, which may never be closed
    | ` [^`\n]* `                                    # `inline code`
    """
)
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")  # @docs/style.md or @my\ notes.md, but not me@example.com


class Instructions:
    """Reads a project's instructions for the model.

    `problems` collects what the user should hear: a file that was left out, or may have been misread.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.problems: list[str] = []
        self._given: set[Path] = set()
        self._reported: set[str] = set()

    def top(self) -> str:
        """What holds for the whole project, most general first."""
        root = self.policy.root
        above = _up_to_repository(root)
        bounds = Policy(above[0], (), self.policy.allowed_secrets, self.policy.hidden) if above else self.policy
        sections = [self._users(), *(self._of_folder(folder, bounds) for folder in (*above, root))]
        return "\n\n".join(filter(None, sections))

    def nested_for(self, path: str) -> str:
        """Those not yet given, between the root and this project-relative file or folder."""
        root = self.policy.root
        target = Path(os.path.normpath(root / path))
        folders = [each for each in (*reversed(target.parents), target) if root in each.parents]
        new = [each for each in folders if each not in self._given and each.name != ".claude" and _files_in(each)]
        self._given.update(new)
        return "\n\n".join(filter(None, (self._of_folder(folder, self.policy) for folder in new)))

    def reset(self) -> None:
        """Call when the model no longer sees what it was given: a new or compacted conversation."""
        self._given.clear()

    def _users(self) -> str:
        for file in (config_folder() / NAME, claude_folder() / "CLAUDE.md"):
            if os.path.isfile(file):
                return self._with_imports([file], None)
        return ""

    def _of_folder(self, folder: Path, bounds: Policy) -> str:
        return self._with_imports(_files_in(folder), bounds)

    def _with_imports(self, files: Sequence[Path], bounds: Policy | None) -> str:
        """Each file is followed by those that it imports. Without `bounds`, they are the user's own."""
        sections, seen, room = [], set(), MAX_CHARACTERS
        waiting = [(file, 0) for file in files]
        while waiting:
            file, depth = waiting.pop(0)
            if os.path.realpath(file) in seen:
                continue
            seen.add(os.path.realpath(file))
            label = os.path.relpath(file, self.policy.root) if bounds else f"the user's {file.name}"
            try:
                text = self._read(file, bounds, depth)
                if len(text) > room:
                    raise ConfigError(f"{file} was not read: the instructions pass {MAX_CHARACTERS:,} characters")
            except ConfigError as error:
                self._report(str(error))
                sections.append(f"[{label} was not read, and the user has been told why.]")
                continue
            room -= len(text)
            sections.append(text and f"Instructions from {label}:\n{text}")
            waiting[:0] = [(each, depth + 1) for each in self._imports(file, text)]
        return "\n\n".join(filter(None, sections))

    def _read(self, file: Path, bounds: Policy | None, depth: int) -> str:
        if depth > MAX_IMPORT_DEPTH:
            raise ConfigError(f"{file} was not read: imports nest at most {MAX_IMPORT_DEPTH} deep")
        if depth and not bounds and self.policy.is_secret(os.path.realpath(file)):
            raise ConfigError(f"{file} was not read: it may hold secrets")
        if read_guarded(file, bounds) is None:
            return ""
        data = file.read_bytes()
        text, codec = decode(data)
        if "\0" in text:
            raise ConfigError(f"{file} was not read: it is binary, or UTF-16 with no byte-order mark; save it as UTF-8")
        if not codec.startswith("utf"):
            self._report(f"{file} is not UTF-8, so letters beyond ASCII may be misread; save it as UTF-8")
            # One stray byte should not garble the lines that are sound.
            text = "".join(decode(line)[0] for line in data.splitlines(keepends=True))
        return with_lf(text).strip()

    def _imports(self, file: Path, text: str) -> Iterator[Path]:
        """The files named as `@path` outside code. Any other word after an @ is just a word."""
        for mention in _IMPORT.findall(_CODE.sub("", text)):
            name = mention.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)")
            path = Path(os.path.normpath(file.parent / os.path.expanduser(name)))
            if os.path.isfile(path):
                yield path
            elif name.endswith(".md"):
                self._report(f"{file} imports @{name}, which does not exist")

    def _report(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self.problems.append(problem)


def _files_in(folder: Path) -> list[Path]:
    if os.path.isfile(folder / NAME):
        return [folder / NAME]
    return [folder / name for name in CLAUDE_NAMES if os.path.isfile(folder / name)]


def _up_to_repository(root: Path) -> list[Path]:
    """The folders above `root` in its repository, outermost first. A repository of the whole home is no project."""
    home = Path.home().resolve()
    folders = [root, *(each for each in root.parents if not home.is_relative_to(each))]
    top = next((number for number, each in enumerate(folders) if os.path.exists(each / ".git")), 0)
    return folders[top:0:-1]

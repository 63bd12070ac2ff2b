"""AGENTS.md: the user's, the project's, and those of subfolders as the work reaches them."""

import os
from pathlib import Path

from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.places import config_folder
from sai.core.policy import Policy

NAME = "AGENTS.md"
MAX_CHARACTERS = 32_000


class Instructions:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._given: set[Path] = set()

    def top(self) -> str:
        """What holds for the whole project, most general first."""
        root = self.policy.root
        sections = [_section(config_folder() / NAME, f"the user's {NAME}", None)]
        above = _up_to_repository(root)
        bounds = Policy(above[0]) if above else self.policy
        sections += [_section(each / NAME, os.path.relpath(each / NAME, root), bounds) for each in (*above, root)]
        return "\n\n".join(filter(None, sections))

    def nested_for(self, path: str) -> str:
        """Those not yet given, between the root and this project-relative file or folder."""
        root = self.policy.root
        target = Path(os.path.normpath(root / path))
        folders = [each for each in (*reversed(target.parents), target) if root in each.parents]
        new = [each / NAME for each in folders if each not in self._given and os.path.isfile(each / NAME)]
        self._given.update(file.parent for file in new)
        return "\n\n".join(filter(None, (_section(file, str(file.relative_to(root)), self.policy) for file in new)))

    def reset(self) -> None:
        """Call when the model no longer sees what it was given: a new or compacted conversation."""
        self._given.clear()


def _up_to_repository(root: Path) -> list[Path]:
    """The folders above `root` in its repository, outermost first. A repository of the whole home is no project."""
    home = Path.home().resolve()
    folders = [root, *(each for each in root.parents if not home.is_relative_to(each))]
    top = next((number for number, each in enumerate(folders) if os.path.exists(each / ".git")), 0)
    return folders[top:0:-1]


def _section(file: Path, label: str, policy: Policy | None) -> str:
    try:
        text = (read_guarded(file, policy) or "").strip()
    except ConfigError as error:
        return f"[Tell the user: {error}]"
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n[cut at {MAX_CHARACTERS:,} characters; the rest is in the file]"
    return text and f"Instructions from {label}:\n{text}"

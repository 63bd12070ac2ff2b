"""git's settings as they apply to a folder, includes followed."""

import os
from pathlib import Path
from typing import NamedTuple

from sai.git.command import git_bytes


class Entry(NamedTuple):
    """One setting. `value` is None for a key that stands alone, which git reads as true."""

    key: str
    value: str | None
    scope: str
    """git's word for where it comes from, such as global."""
    origin: str
    """The file that it stands in."""

    @property
    def is_users(self) -> bool:
        """False for one from the repository's own config, which came with the project."""
        return self.scope not in ("local", "worktree")


def settings_in(folder: Path, seconds: float = 5) -> list[Entry]:
    """Every setting, weakest first. Raises GitError if git cannot read them."""
    options = ("--list", "--includes", "--null", "--show-scope", "--show-origin")
    fields = os.fsdecode(git_bytes(folder, "config", *options, seconds=seconds, direct=True)).split("\0")[:-1]
    entries = []
    for scope, origin, setting in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        key, has_value, value = setting.partition("\n")
        file = os.path.normpath(os.path.join(folder, origin.removeprefix("file:")))
        entries.append(Entry(key, value if has_value else None, scope, file))
    return entries


def only_the_users_filters(folder: Path) -> dict[str, str]:
    """The overrides that turn off each filter of the repository's config, and keep the user's own, such as Git LFS."""
    filters = [each for each in settings_in(folder) if each.key.startswith("filter.")]
    users = {each.key: each.value or "true" for each in filters if each.is_users}
    return {each.key: users.get(each.key, "") for each in filters if not each.is_users}

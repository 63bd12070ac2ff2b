"""The user's git settings as they apply to this project, includes followed, less their credentials."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sai.core.errors import ToolError
from sai.core.paths import inside, trusted_program
from sai.core.secrets.values import credentials_in, looks_secret
from sai.git.command import GitError
from sai.git.repository import Repository
from sai.git.settings import Entry, settings_in
from sai.sandbox import host, user_paths

_LEFT_OUT = r"(?i)(include|includeif|credential|sendemail|imap|maintenance)\..*|core\.(fsmonitor|askpass|sshcommand)"
_ALWAYS_KEPT = r"(?i)(user|author|committer|gpg|commit|tag|filter|lfs|alias)\..*|core\.(hookspath|excludesfile)"
_FILES = r"(?i)core\.(excludes|attributes)file|commit\.template|blame\.ignorerevsfile|gpg\.ssh\.allowedsignersfile"
_FOLDERS = r"(?i)core\.hookspath|init\.templatedir"


class GitSettings:
    """Listing settings runs no program and reads no file of the working tree, so git does it outside the sandbox."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.problem = ""
        self.entries = self._listed()

    def get(self, key: str, users_only: bool = False) -> str:
        """The value in force, or nothing."""
        entries = (each for each in reversed(self.entries) if each.is_users or not users_only)
        found = next((each for each in entries if each.key == key), None)
        if found is None:
            return ""
        return "true" if found.value is None else found.value

    def is_on(self, key: str) -> bool:
        """Whether a switch is on."""
        return self.get(key).lower() not in ("", "false", "no", "off", "0")

    def text(self, repository: Repository | None, overrides: dict[str, str]) -> str:
        """A ~/.gitconfig with all that git would not find for itself in the sandbox."""
        seen = (repository.common, repository.top) if repository else ()
        unseen = [each for each in self.entries if each.is_users or not any(inside(each.origin, top) for top in seen)]
        # A repository's config could include any file of that form, so only what git acts on is taken from there.
        kept = [each for each in unseen if each.is_users or re.fullmatch(_ALWAYS_KEPT, each.key)]
        pairs = [(each.key, each.value) for each in kept if not _is_private(each)]
        return "".join(_written(key, value) for key, value in (*pairs, ("safe.directory", "*"), *overrides.items()))

    def from_variables(self) -> dict[str, str]:
        """What GIT_CONFIG_COUNT sets in the user's shell. Unlike ~/.gitconfig, it overrules the repository."""
        given = (each for each in self.entries if each.scope == "command" and not _is_private(each))
        return {each.key: self.get(each.key) for each in given}

    def secrets(self) -> list[str]:
        """The tokens among them."""
        texts = (f"{each.key} {each.value}" for each in self.entries)
        return [value for text in texts for value in credentials_in(text) if len(value) >= 8]

    def named_paths(self) -> list[str]:
        """The ignore lists, hooks and templates that the user's own settings name."""
        private = [*user_paths.private_folders(), str(self._root)]
        paths = user_paths.existing(["$CONFIG/git/ignore", "$CONFIG/git/attributes"])
        for key, value, *_ in (each for each in self.entries if each.is_users):
            path = os.path.normpath(os.path.expanduser(value or ""))
            if os.path.isabs(path) and not inside(path, str(self._root)):
                if re.fullmatch(_FOLDERS, key) and os.path.isdir(path):
                    paths += host.programs_in(path, private)
                elif (re.fullmatch(_FILES, key) and os.path.isfile(path)) or host.is_certificate(path):
                    paths.append(path)
        return [path for path in paths if os.path.exists(path) and not user_paths.is_too_broad(path, private)]

    def require_all_to_hold(self, repository: Repository, shown: Sequence[str]) -> None:
        """git passes over a hook or an ignore list that it cannot find, so refuse to commit without one."""
        if self.problem:
            raise ToolError(f"Not run: git cannot read the user's settings ({self.problem}). Tell the user.")
        hooks = self._path_of("core.hookspath", repository) or f"{repository.common}/hooks"
        needed = [self._path_of(key, repository) for key in ("core.excludesfile", "core.attributesfile")]
        if os.path.isdir(hooks):
            needed += [hooks, *(entry.path for entry in os.scandir(hooks) if "." not in entry.name)]
        for path in filter(os.path.exists, needed):
            # A mount shows a link's target under the link's own name.
            place = path if path in shown else os.path.realpath(path)
            if path != os.devnull and not any(inside(place, folder) for folder in shown):
                raise ToolError(
                    f"Not run: git would skip {path}, since {place} is outside the sandbox."
                    " Only the user can allow it, by adding that path to the `read` setting."
                )

    def _path_of(self, key: str, repository: Repository) -> str:
        value = self.get(key)
        return value and os.path.normpath(os.path.join(repository.top, os.path.expanduser(value)))

    def _listed(self) -> list[Entry]:
        if not trusted_program("git", self._root):
            return []
        try:
            return settings_in(self._root)
        except (OSError, GitError) as error:
            self.problem = str(error)
            return []


def _is_private(entry: Entry) -> bool:
    if re.fullmatch(_LEFT_OUT, entry.key) or credentials_in(f"{entry.key} {entry.value}"):
        return True
    return not re.fullmatch(_ALWAYS_KEPT, entry.key) and looks_secret(entry.key.rpartition(".")[2], entry.value or "")


def _written(key: str, value: str | None) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]"
    return f"{heading}\n\t{name}\n" if value is None else f"{heading}\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

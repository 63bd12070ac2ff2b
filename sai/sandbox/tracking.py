"""What git knows of the secret files, which tells a test's fixture from the user's own key."""

import os
from typing import Literal

from sai.git.repository import Repository
from sai.sandbox.stand_ins import Capture, pathspecs
from sai.sandbox.survey import Found

State = Literal["tracked", "untracked", "ignored"]


class Tracking:
    """git is asked about all of the files at once, and again only when its index has changed."""

    def __init__(self) -> None:
        self._known: tuple[object, dict[str, State]] = (None, {})

    def state_of(self, path: str, repository: Repository | None, found: Found, capture: Capture) -> State:
        """Outside a repository, nothing is tracked or ignored."""
        if not repository:
            return "untracked"
        stamp, (known_stamp, states) = _stamp(repository), self._known
        if stamp != known_stamp:
            states = {}
        if path not in states:
            within = [each for each in {path, *found.secrets} if each.startswith(f"{repository.top}/")]
            listed = _listed(repository, within, capture)
            states = states | {each: listed.get(each, "ignored") for each in (path, *within)}
            self._known = stamp, states
        return states[path]

    def with_hidden_files(self, found: Found, repository: Repository | None, capture: Capture) -> Found:
        """git would record a hidden folder's tracked files as deleted, so those folders are masked a file at a time."""
        if not (repository and found.hidden):
            return found
        tracked = [path for path, state in _listed(repository, found.hidden, capture).items() if state == "tracked"]
        opened = [folder for folder in found.hidden if any(path.startswith(f"{folder}/") for path in tracked)]
        files = [f"{parent}/{name}" for folder in opened for parent, _, names in os.walk(folder) for name in names]
        return found._replace(
            secrets=found.secrets + files, hidden=[each for each in found.hidden if each not in opened]
        )


def _stamp(repository: Repository) -> object:
    try:
        status = os.stat(f"{repository.git_dir}/index")
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _listed(repository: Repository, paths: list[str], capture: Capture) -> dict[str, State]:
    if not paths:
        return {}
    listing = f"git ls-files -zt --full-name --cached --others --exclude-standard -- {pathspecs(repository, paths)}"
    rows = os.fsdecode(capture(listing)).split("\0")[:-1]
    return {f"{repository.top}/{row[2:]}": "untracked" if row[0] == "?" else "tracked" for row in rows}

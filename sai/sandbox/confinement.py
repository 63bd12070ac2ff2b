"""Prepares the sandbox for each command, and checks what the command left behind. Everything here blocks."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from sai.core.places import cache_folder, own_folders, project_key
from sai.core.policy import Policy
from sai.sandbox import host, secrets
from sai.sandbox.bubblewrap import Bubblewrap
from sai.sandbox.layout import Access, Layout, Mount, inside
from sai.sandbox.mounts import hiding, in_order, project_mounts
from sai.sandbox.output import Output
from sai.sandbox.process import Launch, spawn
from sai.sandbox.repository import Repository, find_repository, inventory, quarantine
from sai.sandbox.seatbelt import Seatbelt
from sai.sandbox.survey import Found, Survey

# Prints a copy of the index in which git overlooks what the sandbox does not show; else it would all look deleted.
_INDEX_COMMAND = """set -e; copy=$(mktemp); trap 'rm -f "$copy"' EXIT
cp -p {index} "$copy"; export GIT_INDEX_FILE=$copy
{{ {unseen}; }} | git update-index -z --skip-worktree --no-split-index --stdin; cat "$copy"
"""


class Confinement:
    """`scratch` is a private folder that lasts as long as this does; commands see only `tmp`, inside it."""

    def __init__(self, policy: Policy, bash: str, scratch: str, tmp: str) -> None:
        self.backend = Seatbelt() if sys.platform == "darwin" else Bubblewrap(policy.root)
        self._policy = policy
        self._root = str(policy.root)
        self._bash = bash
        self._scratch = scratch
        self._tmp = tmp
        self._cache = os.path.realpath(cache_folder("sandbox", project_key(policy.root)))
        self._own = [*map(os.path.realpath, own_folders()), scratch]
        self.readable = [*host.readable_paths(policy.root), *map(str, policy.readable)]
        self._surveys: dict[tuple[str, bool], Survey] = {}
        self._index_stamp: object = None
        self._past_secrets: set[str] | None = None
        self._lock = threading.Lock()
        Path(tmp, ".gitconfig").write_bytes(host.git_settings())

    @contextlib.contextmanager
    def around(self, command: str, access: Access, output: Output, notes: list[str]) -> Iterator[Launch]:
        """Tells `output` what to blank, and adds to `notes` what had to be taken back."""
        repository = find_repository(self._policy.root)
        top = repository.top if repository and access.git else self._root
        survey = self._survey(top, links=access.write)
        found = survey.look()
        if inodes := _linked_inodes(found.secrets):
            linked = self._survey(top, links=True).look().linked
            found = found._replace(secrets=found.secrets + [path for path, inode, _ in linked if inode in inodes])
        layout = self._layout(repository, found, access)
        values = secrets.in_files(found.secrets)
        if repository:
            values |= secrets.in_git_config(f"{repository.common}/config")
            if re.search(r"\bgit\b", command):
                values |= self._history_secrets(repository, found)
            if not access.git and (index := self._index(repository, found)):
                layout = layout._replace(mounts=in_order([*layout.mounts, index]))
        output.secrets = secrets.longest_first(values)
        if not (access.write or access.git):
            yield self.backend.launch(layout)
            return
        shared = [repository.common] if repository and access.git else []
        before = inventory(found.protected + shared)
        try:
            yield self.backend.launch(layout)
        finally:
            after = inventory(survey.look().protected + shared)
            notes += quarantine(path for key, path in after.items() if key not in before)

    def _survey(self, top: str, links: bool) -> Survey:
        return self._surveys.setdefault((top, links), Survey(self._policy, top, links))

    def _layout(self, repository: Repository | None, found: Found, access: Access) -> Layout:
        mounts = [Mount("read", path) for path in self.readable if not inside(path, self._root)]
        mounts += project_mounts(self._root, repository, found, access)
        mounts = [*hiding(self._own, mounts), *mounts]
        return Layout(self._root, in_order(mounts), access, self._tmp, self._cache)

    def _history_secrets(self, repository: Repository, found: Found) -> set[str]:
        with self._lock:
            if self._past_secrets is None:
                patches = self._capture(secrets.HISTORY_COMMAND, repository, found)
                text = patches.replace(b"\0", b"").decode(errors="replace")
                self._past_secrets = secrets.in_history(text, self._policy, repository.top)
            return self._past_secrets

    def _index(self, repository: Repository, found: Found) -> Mount | None:
        index, copy = f"{repository.git_dir}/index", f"{self._scratch}/index"
        masked = [f":(top,literal){os.path.relpath(path, repository.top)}" for path in found.secrets]
        listings = [shlex.join(masked)] if masked else []
        if repository.top != self._root:
            listings.append(":/ ':!.'")
        if not listings or not os.path.isfile(index):
            return None
        status = os.stat(index)
        with self._lock:
            if self._index_stamp != (stamp := (status.st_ino, status.st_ctime_ns, listings)):
                unseen = "; ".join(f"git ls-files -z -- {listing}" for listing in listings)
                data = self._capture(_INDEX_COMMAND.format(index=shlex.quote(index), unseen=unseen), repository, found)
                if not data:
                    return None
                Path(f"{copy}.new").write_bytes(data)
                # git trusts the recorded state of files that are older than the index.
                os.utime(f"{copy}.new", ns=(status.st_atime_ns, status.st_mtime_ns))
                os.replace(f"{copy}.new", copy)
                self._index_stamp = stamp
        return Mount("read", index, copy)

    def _capture(self, command: str, repository: Repository, found: Found) -> bytes:
        """sai's own git runs in the sandbox too, because a repository's settings can make git run programs."""
        launch = self.backend.launch(self._layout(repository, found, Access()))
        # The project's own PATH could put another `git` first, and so switch the blanking off.
        launch.environment["PATH"] = os.pathsep.join(
            each for each in os.get_exec_path() if not inside(each, self._root)
        )
        with spawn(launch._replace(watched=False), [self._bash, "-c", command]) as child:
            try:
                return child.communicate(timeout=20)[0]
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                return b""


def _linked_inodes(paths: list[str]) -> set[int]:
    """Of those files that have another name too."""
    return {status.st_ino for status in map(os.stat, filter(os.path.isfile, paths)) if status.st_nlink > 1}

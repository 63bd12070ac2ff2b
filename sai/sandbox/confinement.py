"""Prepares the sandbox for each command, and checks what the command left behind. Everything here blocks."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from sai.core.paths import inside
from sai.core.places import cache_folder, own_folders, project_key
from sai.core.policy import Policy
from sai.git.repository import Repository, find_repository
from sai.sandbox import host, secrets
from sai.sandbox.bubblewrap import Bubblewrap
from sai.sandbox.layout import Access, Layout, Mount
from sai.sandbox.mounts import hiding, in_order, masks, project_mounts
from sai.sandbox.output import Output
from sai.sandbox.process import Launch, spawn
from sai.sandbox.repository import inventory, quarantine
from sai.sandbox.seatbelt import Seatbelt
from sai.sandbox.stand_ins import Capture, StandIns
from sai.sandbox.survey import Buried, Found, Survey

_MASK = "# sai's sandbox masks this file. Only the user can allow it, with the allow_secrets setting.\n"
_REFRESH = "git update-index -q --refresh"


class Confinement:
    """`scratch` is a private folder that lasts as long as this does; commands see only `tmp`, inside it."""

    def __init__(self, policy: Policy, bash: str, scratch: str, tmp: str) -> None:
        self.backend = Seatbelt() if sys.platform == "darwin" else Bubblewrap(policy.root)
        self._policy = policy
        self._root = str(policy.root)
        self._bash = bash
        self._scratch = scratch
        self._tmp = tmp
        self.cache = os.path.realpath(cache_folder("sandbox", project_key(policy.root)))
        self._own = [*map(os.path.realpath, own_folders()), scratch]
        self.readable = [*host.readable_paths(policy.root), *map(str, policy.readable)]
        self._surveys: dict[tuple[str, bool], Survey] = {}
        self._buried: Buried = {}
        self._stand_ins = StandIns(self._root, scratch)
        self._past_secrets: set[str] | None = None
        self._lock = threading.Lock()
        Path(tmp, ".gitconfig").write_bytes(host.git_settings())
        Path(scratch, "mask").write_text(_MASK)

    @contextlib.contextmanager
    def around(self, command: str, access: Access, output: Output, notes: list[str]) -> Iterator[Launch]:
        """Tells `output` what to blank, and adds to `notes` what had to be taken back."""
        repository = find_repository(self._policy.root)
        top = repository.top if repository and access.git else self._root
        # A write in a private view reaches no other name of the file, so hard links need no looking for.
        in_place = access.write and not (access.view and access.view.folder != self._root)
        survey = self._survey(top, links=in_place)
        found = survey.look()
        if inodes := _linked_inodes(found.secrets):
            linked = self._survey(top, links=True).look().linked
            found = found._replace(secrets=found.secrets + [path for path, inode, _ in linked if inode in inodes])
        values = secrets.in_files(found.secrets)
        stand_ins: list[Mount] = []
        if repository:

            def capture(command: str) -> bytes:
                return self._capture(self._layout(repository, found, Access(), []), command)

            values |= secrets.in_git_config(f"{repository.common}/config")
            if re.search(r"\bgit\b", command):
                values |= self._history_secrets(repository, capture)
            choose = self._stand_ins.for_writing if access.git else self._stand_ins.for_reading
            stand_ins = choose(repository, found.secrets, capture)
        layout = self._layout(repository, found, access, stand_ins)
        output.secrets = secrets.longest_first(values)
        if not (in_place or access.git):
            yield self.backend.launch(layout)
            return
        shared = [repository.common] if repository and access.git else []
        before = inventory(found.protected + shared)
        try:
            if any(mount.kind == "hide" for mount in stand_ins):
                # Or `git reset --hard` would go by the real file's times, and try to rewrite it.
                self._capture(self._layout(repository, found, access._replace(view=None), stand_ins), _REFRESH)
            yield self.backend.launch(layout)
        finally:
            after = inventory(survey.look().protected + shared)
            notes += quarantine(path for key, path in after.items() if key not in before)

    def warm_up(self) -> None:
        """Do now the first look at the project, which the first command would wait for."""
        self._survey(self._root, links=False).look()

    def _survey(self, top: str, links: bool) -> Survey:
        return self._surveys.setdefault((top, links), Survey(self._policy, top, links, self._buried))

    def _layout(self, repository: Repository | None, found: Found, access: Access, stand_ins: list[Mount]) -> Layout:
        mounts = [Mount("read", path) for path in self.readable if not inside(path, self._root)]
        # A comment is valid wherever a .env file is loaded. With .git writable, it could be committed as the file.
        mask = "" if access.git else f"{self._scratch}/mask"
        for folder in map(str, self._policy.readable):
            if not inside(folder, self._root) and os.path.isdir(folder):
                beside = self._survey(folder, links=False).look()
                others = masks(folder, beside.secrets + beside.buried, mask) + masks(folder, beside.sealed, "")
                mounts += [mount for mount in others if not inside(mount.path, self._root)]
        mounts += project_mounts(self._root, repository, found, access, mask)
        mounts = [*hiding(self._own, mounts), *mounts, *stand_ins]
        return Layout(self._root, in_order(mounts, self._root), access, self._tmp, self.cache)

    def _history_secrets(self, repository: Repository, capture: Capture) -> set[str]:
        with self._lock:
            if self._past_secrets is None:
                text = capture(secrets.HISTORY_COMMAND).replace(b"\0", b"").decode(errors="replace")
                self._past_secrets = secrets.in_history(text, self._policy, repository.top)
            return self._past_secrets

    def _capture(self, layout: Layout, command: str) -> bytes:
        """sai's own git runs in the sandbox too, because a repository's settings can make git run programs."""
        launch = self.backend.launch(layout)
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

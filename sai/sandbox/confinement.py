"""Prepares the sandbox for each command, and checks what the command left behind. Everything here blocks."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from sai.core.places import cache_folder, own_folders, project_key
from sai.core.policy import Policy
from sai.core.secrets.files import text_of
from sai.git.repository import Repository, find_repository
from sai.sandbox import environments, host, secrets, signing, variables
from sai.sandbox.bubblewrap import Bubblewrap
from sai.sandbox.caches import Caches
from sai.sandbox.copies import Copies
from sai.sandbox.git_settings import GitSettings
from sai.sandbox.holder import Holder
from sai.sandbox.job_views import job_view
from sai.sandbox.layout import Access, Layout, Mount, Route, bundled_table
from sai.sandbox.masks import Masks
from sai.sandbox.mounts import hiding, in_order, project_mounts
from sai.sandbox.network.routes import Routes
from sai.sandbox.process import Launch, spawn
from sai.sandbox.report import Report
from sai.sandbox.repository import inventory, quarantine
from sai.sandbox.seatbelt import Seatbelt
from sai.sandbox.stand_ins import Capture, StandIns
from sai.sandbox.surroundings import Surroundings
from sai.sandbox.survey import Buried, Found, Survey
from sai.sandbox.tracking import Tracking

_REFRESH = "git update-index -q --refresh"


class Confinement:
    """`scratch` is a private folder that lasts as long as this does; commands see only `tmp`, inside it."""

    def __init__(self, policy: Policy, bash: str, scratch: str, tmp: str, overlay: bool) -> None:
        self.backend = Seatbelt() if sys.platform == "darwin" else Bubblewrap(policy.root)
        self._policy = policy
        self._root = str(policy.root)
        self._bash = bash
        self._scratch = scratch
        self._tmp = tmp
        self._overlay = overlay
        self.cache = os.path.realpath(cache_folder("sandbox", project_key(policy.root)))
        self._own = [*map(os.path.realpath, own_folders()), scratch]
        self._copies = Copies(scratch)
        self._masks = Masks(policy, self._copies)
        self._git = GitSettings(policy.root)
        policy.secrets.add(self._git.secrets())
        self._surroundings = Surroundings(policy, self._copies, self._masks, self._git)
        self._caches = Caches(policy.root, self._surroundings.workspace, scratch, self._overlay_holder)
        self.routes = Routes(policy.grants, self.backend.holder)
        self._surveys: dict[tuple[str, bool], Survey] = {}
        self._buried: Buried = {}
        self._stand_ins = StandIns(self._root, scratch)
        self._tracking = Tracking()
        self._knows_history = False
        self._lock = threading.Lock()

    @property
    def readable(self) -> list[str]:
        """What commands see beyond the project."""
        beside_sockets = map(os.path.dirname, self._surroundings.sockets)
        return [*self._surroundings.readable, *self._caches.paths.values(), *beside_sockets]

    @contextlib.contextmanager
    def around(self, command: str, access: Access, report: Report) -> Iterator[Launch]:
        """`report` gets what the command was kept from, and what had to be taken back."""
        repository = find_repository(self._policy.root)
        top = repository.top if repository and access.git else self._root
        with contextlib.ExitStack() as stack:
            if access.caches and (holder := self._overlay_holder()):
                view = stack.enter_context(job_view(holder, self._root, self._scratch))
                access = access._replace(view=view, write=view is not None)
            # A write in a private view reaches no other name of the file, so hard links need no looking for.
            in_place = access.write and not (access.view and access.view.folder != self._root)
            survey = self._survey(top, links=in_place)
            found = self._with_secrets(survey.look(), top)
            layout = self._layout(command, repository, found, access, report, stack)
            if in_place or access.git:
                shared = [repository.common] if repository and access.git else []
                before = inventory(found.protected + shared)

                def take_back() -> None:
                    after = inventory(survey.look().protected + shared)
                    report.notes += quarantine(path for key, path in after.items() if key not in before)

                stack.callback(take_back)
            yield self.backend.launch(layout)

    def warm_up(self) -> None:
        """Do now the first look at the project, which the first command would wait for."""
        secrets.learn(self._policy, self._survey(self._root, links=False).look().secrets)

    def capture(self, command: str) -> str:
        """The output of a command of sai's own, which may only read."""
        found = self._with_secrets(self._survey(self._root, links=False).look(), self._root)
        layout = self._plain_layout(find_repository(self._policy.root), found, Access())
        return os.fsdecode(self._capture(layout, command))

    def close(self) -> None:
        """Call it once no command runs."""
        self.routes.close()
        self.backend.close()
        self._caches.close()

    def _survey(self, top: str, links: bool) -> Survey:
        return self._surveys.setdefault((top, links), Survey(self._policy, top, links, self._buried))

    def _with_secrets(self, found: Found, top: str) -> Found:
        """The survey goes by names. This keeps the files that do hold secrets, and adds their other names."""
        paths = secrets.learn(self._policy, found.secrets)
        if inodes := _linked_inodes(paths):
            paths += [path for path, inode, _ in self._survey(top, links=True).look().linked if inode in inodes]
        return found._replace(secrets=paths)

    def _layout(
        self,
        command: str,
        repository: Repository | None,
        found: Found,
        access: Access,
        report: Report,
        stack: contextlib.ExitStack,
    ) -> Layout:
        """For one command. What must stay open while it runs is left on `stack`."""
        plain = functools.cache(functools.partial(self._plain_layout, repository, found, Access()))

        def capture(command: str) -> bytes:
            return self._capture(plain(), command)

        def is_open(path: str) -> bool:
            return self._masks.is_open(path, access, lambda: self._tracking.state_of(path, repository, found, capture))

        masked = found._replace(secrets=[path for path in found.secrets if not is_open(path)])
        masked = self._tracking.with_hidden_files(masked, repository, capture) if access.git else masked
        report.masked = masked.secrets
        mounts = self._surroundings.mounts(access, self._look_beside, is_open)
        git_overrides: dict[str, str] = {}
        if access.runs_programs or access.write:
            mounts += self._caches.mounts(installs=access.packages or access.network or access.reach is not None)
        if repository:
            self._learn_from_git(command, repository, capture)
            choose = self._stand_ins.for_writing if access.git else self._stand_ins.for_reading
            stand_ins = choose(repository, [*masked.secrets, *masked.hidden], capture)
            if any(mount.kind == "hide" for mount in stand_ins):
                # Or `git reset --hard` would go by the real file's times, and try to rewrite it.
                self._capture(self._plain_layout(repository, masked, access._replace(view=None), stand_ins), _REFRESH)
        if repository and access.git:
            self._git = GitSettings(self._policy.root)
            self._git.require_all_to_hold(repository, [*self.readable, repository.top, repository.common])
            git_overrides = self._git.from_variables()
            if signing.is_wanted(self._git, command):
                signer = signing.signing(self._git, repository.top, self._bash, self._scratch, report.notes)
                signing_mounts, signing_settings = stack.enter_context(signer)
                git_overrides |= signing_settings
                mounts += signing_mounts
        layout = self._assemble(repository, masked, access, mounts, stand_ins if repository else [])
        route = stack.enter_context(self.routes.around(access, report, lambda line: os.fsdecode(capture(line))))
        return self._routed(layout, route, git_overrides)

    def _plain_layout(
        self, repository: Repository | None, found: Found, access: Access, stand_ins: list[Mount] | None = None
    ) -> Layout:
        """For a command of sai's own: every secret is masked, and there is no cache and no way out."""
        outside = self._surroundings.mounts(Access(), self._look_beside, lambda _: False)
        return self._assemble(repository, found, access, outside, stand_ins or [])

    def _assemble(
        self, repository: Repository | None, found: Found, access: Access, outside: list[Mount], stand_ins: list[Mount]
    ) -> Layout:
        mounts = [*outside, *project_mounts(self._root, repository, found, access, self._masks)]
        # Without the key, a commit that a test makes in a folder of its own would fail. LFS writes even for a status.
        lfs = f"{self.backend.tmp_inside(self._tmp)}/git-lfs"
        git_overrides = {} if access.git else {"commit.gpgsign": "false", "tag.gpgsign": "false", "lfs.storage": lfs}
        git_settings = self._copies.holding(self._git.text(repository, git_overrides))
        mounts = [
            *hiding(self._own, mounts),
            *mounts,
            *stand_ins,
            Mount("read", f"{Path.home()}/.gitconfig", git_settings),
        ]
        cache = self.backend.cache_inside(self.cache)
        environment = variables.confined(self._policy, access, cache) | self._cache_variables(access, cache)
        # A project in a subfolder of its repository is a mount of its own here, and git would stop at its edge.
        environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        sockets = self._surroundings.sockets if access.runs_programs else []
        in_holder = self._caches.is_mounted or bool(access.caches and access.view)
        ordered = in_order(mounts, self._root)
        return Layout(self._root, ordered, access, self._tmp, self.cache, environment, Route(), sockets, in_holder)

    def _cache_variables(self, access: Access, cache: str) -> dict[str, str]:
        table, caches = bundled_table("mounts")["environment"], self._caches.paths
        moved = {} if self.backend.holder else self._caches.variables
        builds_beside = os.path.exists(f"{self._surroundings.workspace}/Cargo.toml") or "CARGO_TARGET_DIR" in os.environ
        if "cargo-target" not in caches and (builds_beside or not access.write):
            moved |= {name: f"{cache}/{folder}" for name, folder in table["read_only_caches"].items()}
        if "pnpm" in caches and os.path.exists(f"{self._root}/pnpm-lock.yaml"):
            # The store is another mount, so pnpm would start a new one, and then refuse the existing node_modules.
            moved["npm_config_store_dir"] = caches["pnpm"]
        return moved | (table["polling"] if access.caches and access.view else {})

    def _routed(self, layout: Layout, route: Route, git_overrides: dict[str, str]) -> Layout:
        environment = dict(layout.environment)
        for name, value in route.variables.items():
            environment[name] = environment.get(name, "") + value if name.endswith("_OPTS") else value
        for number, (key, value) in enumerate(git_overrides.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            environment["GIT_CONFIG_COUNT"] = str(number + 1)
        mounts = layout.mounts
        if route.names:
            known = "".join(f"{number} {name}\n" for name, number in route.names.items())
            hosts = Mount("read", "/etc/hosts", self._copies.holding(known + _hosts_without(route.names)))
            mounts = in_order([*mounts, hosts], self._root)
        return layout._replace(mounts=mounts, environment=environment, route=route)

    def _look_beside(self, folder: str) -> Found:
        return self._survey(folder, links=False).look()

    def _learn_from_git(self, command: str, repository: Repository, capture: Capture) -> None:
        self._policy.secrets.add(secrets.in_git_config(f"{repository.common}/config"))
        with self._lock:
            if not self._knows_history and re.search(r"(?<!\.)\bgit\b", command):
                text = capture(secrets.HISTORY_COMMAND).replace(b"\0", b"").decode(errors="replace")
                self._policy.secrets.add(secrets.in_history(text, self._policy, repository.top))
                self._knows_history = True

    def _overlay_holder(self) -> Holder | None:
        with contextlib.suppress(OSError):
            if self._overlay and self.backend.holder:
                return self.backend.holder()
        return None

    def _capture(self, layout: Layout, command: str) -> bytes:
        """sai's own git runs in the sandbox too, because a repository's settings can make git run programs."""
        # A PATH that commands can write to could put another `git` first, and so switch the blanking off.
        writable = environments.installed_into(self._policy.root)
        folders = (each for each in host.path_folders(self._policy.root) if os.path.dirname(each) not in writable)
        environment = {**layout.environment, "PATH": os.pathsep.join(folders)}
        launch = self.backend.launch(layout._replace(environment=environment))
        with spawn(launch._replace(watched=False), [self._bash, "-c", command]) as child:
            try:
                return child.communicate(timeout=20)[0]
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                return b""


def _hosts_without(names: Collection[str]) -> str:
    """The machine's /etc/hosts, which has its own name and the user's aliases, less these names."""
    lines = (line.partition("#")[0].split() for line in text_of("/etc/hosts").splitlines())
    return "".join(" ".join(word for word in words if word not in names) + "\n" for words in lines)


def _linked_inodes(paths: list[str]) -> set[int]:
    """Of those files that have another name too."""
    return {status.st_ino for status in map(os.stat, filter(os.path.isfile, paths)) if status.st_nlink > 1}

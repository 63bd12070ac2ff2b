"""Files shown in place of the real ones, so that git takes what is masked or out of sight for unchanged."""

import os
import re
import shlex
import threading
from collections.abc import Callable
from pathlib import Path

from sai.core.paths import small_file
from sai.git.repository import Repository
from sai.sandbox.layout import Mount

Capture = Callable[[str], bytes]
"""Runs a command in the sandbox, with everything read-only, and returns its output."""

# Prints a copy of the index in which git overlooks what the sandbox does not show; else it would all look deleted.
_INDEX_COMMAND = """set -e; copy=$(mktemp); trap 'rm -f "$copy"' EXIT
cp -p {index} "$copy"; export GIT_INDEX_FILE=$copy
{{ {unseen}; }} | git update-index -z --skip-worktree --no-split-index --stdin; cat "$copy"
"""


class StandIns:
    """Makes those files in `scratch`, and gives the mounts that show them. Any thread may call."""

    def __init__(self, root: str, scratch: str) -> None:
        self._root = root
        self._scratch = scratch
        self._index_stamp: object = None
        self._lock = threading.Lock()

    def for_reading(self, repository: Repository, secrets: list[str], capture: Capture) -> list[Mount]:
        """While .git is read-only, a copy of the index does it."""
        index = f"{repository.git_dir}/index"
        listings = [pathspecs(repository, secrets)] if secrets else []
        if repository.top != self._root:
            listings.append(":/ ':!.'")
        if not listings or not os.path.isfile(index):
            return []
        status = os.stat(index)
        with self._lock:
            if self._index_stamp != (stamp := (status.st_ino, status.st_ctime_ns, listings)):
                unseen = "; ".join(f"git ls-files -z -- {listing}" for listing in listings)
                data = capture(_INDEX_COMMAND.format(index=shlex.quote(index), unseen=unseen))
                if not data:
                    return []
                # git trusts the recorded state of files that are older than the index.
                self._write("index", data, status.st_mtime_ns)
                self._index_stamp = stamp
        return [Mount("read", index, f"{self._scratch}/index")]

    def for_writing(self, repository: Repository, secrets: list[str], capture: Capture) -> list[Mount]:
        """A tracked secret reads as it is staged, which `git show` prints too. The others are ignored."""
        if not secrets:
            return []
        mounts, exclude = [], f"{repository.common}/info/exclude"
        staged = os.fsdecode(capture(f"git ls-files -zs --full-name -- {pathspecs(repository, secrets)}"))
        for number, (mode, blob, name) in enumerate(re.findall(r"100(\d+) (\w+) 0\t([^\0]+)", staged)):
            path = f"{repository.top}/{name}"
            if path in secrets and not os.path.islink(path):
                copy = self._write(f"staged-{number}", capture(f"git cat-file blob {blob}"))
                os.chmod(copy, int(mode, 8) & 0o700)
                mounts.append(Mount("hide", path, copy))
        if os.path.isfile(exclude) and os.path.realpath(exclude) == exclude:
            rules = (re.sub(r"([\\*?\[ ])", r"\\\1", path.removeprefix(repository.top)) for path in secrets)
            copy = self._write("exclude", b"\n".join([small_file(exclude), *map(os.fsencode, rules)]))
            mounts.append(Mount("read", exclude, copy))
        return mounts

    def _write(self, name: str, data: bytes, mtime_ns: int = 10**9) -> str:
        """Replaced whole, since a running command may have the earlier one mounted."""
        draft = Path(self._scratch, f"{name}.new")
        draft.write_bytes(data)
        os.utime(draft, ns=(mtime_ns, mtime_ns))
        return str(draft.replace(draft.with_name(name)))


def pathspecs(repository: Repository, paths: list[str]) -> str:
    """These paths as arguments that git takes literally."""
    return shlex.join(f":(top,literal){os.path.relpath(path, repository.top)}" for path in paths)

"""Where a repository's HEAD is. It is read from the files, since running git would obey the repository's settings."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from sai.core.paths import small_file
from sai.git.repository import find_repository

_MAX_PACKED_BYTES = 200_000_000


class Head(NamedTuple):
    """`ref` is empty when HEAD is detached, and `commit` before the first one."""

    ref: str
    commit: str

    def __str__(self) -> str:
        return " at ".join(filter(None, (self.ref.removeprefix("refs/heads/"), self.commit[:7])))

    def way_back_from(self, now: Head) -> str:
        """The command that returns HEAD here and leaves the files alone."""
        if not self.commit:
            return "git update-ref -d HEAD"
        if self.ref == now.ref:
            return f"git reset {self.commit[:12]}"
        if not self.ref:
            return f"git update-ref --no-deref HEAD {self.commit[:12]} && git reset"
        return f"git symbolic-ref HEAD {shlex.quote(self.ref)} && git reset {self.commit[:12]}"


def head_of(root: Path) -> Head | None:
    """None outside a repository."""
    repository = find_repository(root)
    if not repository:
        return None
    head = os.fsdecode(small_file(f"{repository.git_dir}/HEAD")).strip()
    if not head.startswith("ref: refs/"):
        return Head("", _commit_in(head))
    ref = head.removeprefix("ref: ")
    loose = os.fsdecode(small_file(f"{repository.common}/{ref}"))
    return Head(ref, _commit_in(loose or _packed(Path(repository.common, "packed-refs"), ref)))


def _packed(file: Path, ref: str) -> str:
    if not file.is_file() or file.stat().st_size > _MAX_PACKED_BYTES:
        return ""
    before, found, _ = os.fsdecode(file.read_bytes()).partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""


def _commit_in(text: str) -> str:
    found = re.fullmatch(r"[0-9a-f]{40,64}", text.strip())
    return found[0] if found else ""

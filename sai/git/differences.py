"""Which files differ from a commit, and what they held there."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sai.core.errors import ConfigError
from sai.core.text import one_line
from sai.git.command import GitError, git, git_bytes, succeeds
from sai.git.state import Reader

_PLAIN_FILES = {"100644": 0o644, "100755": 0o755}

Earlier = tuple[bytes | None, int]
"""A file's content in the commit, or None if it was not there; and its mode."""


def differences(folder: Path, base: str | None, wanted: Callable[[str], bool], most: int) -> dict[str, Earlier]:
    """The committed, staged, unstaged and untracked changes under `folder`, since its merge base with `base`."""
    start = _start(folder, base)
    listing = Reader(folder).run("diff-index", "-z", "--relative", start, "--")
    fields = listing.split("\0")
    blobs: dict[str, tuple[str, int]] = {}
    added = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    for entry, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, _, blob, *_ = entry.removeprefix(":").split()
        if old_mode in _PLAIN_FILES and wanted(path):
            blobs[path] = blob, _PLAIN_FILES[old_mode]
        elif not int(old_mode):
            added.append(path)
    added = [path for path in added if path and not path.endswith("/") and wanted(path)]
    if len(blobs) + len(added) > most:
        raise ConfigError(f"more than {most:,} files differ; have git ignore what is generated, or pick a later --base")
    found: dict[str, Earlier] = {path: (None, 0o755 if os.access(folder / path, os.X_OK) else 0o644) for path in added}
    contents = _contents(folder, [blob for blob, _ in blobs.values()])
    return found | {path: (data, mode) for (path, (_, mode)), data in zip(blobs.items(), contents, strict=True)}


def default_base(folder: Path) -> str | None:
    """The branch that work is usually merged into. None if there is no such one, or no repository."""
    usual = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
    return next((name for name in usual if succeeds(folder, "merge-base", name, "HEAD")), None)


def _start(folder: Path, base: str | None) -> str:
    try:
        git(folder, "rev-parse", "--git-dir")
    except GitError as error:
        raise ConfigError(f"the work is found by comparing with a commit, and {error}") from None
    if base is None:
        has_commit = succeeds(folder, "rev-parse", "--verify", "HEAD")
        return "HEAD" if has_commit else git(folder, "hash-object", "-t", "tree", os.devnull)
    try:
        return git(folder, "merge-base", "--end-of-options", base, "HEAD")
    except GitError:
        remedy = "check the name, and in CI fetch the whole history"
        raise ConfigError(f"`{one_line(base)}` shares no commit with HEAD here; {remedy}") from None


def _contents(folder: Path, blobs: Sequence[str]) -> Iterator[bytes]:
    stream = io.BytesIO(git_bytes(folder, "cat-file", "--batch", given="".join(f"{each}\n" for each in blobs).encode()))
    for blob in blobs:
        size = stream.readline().split()[-1]
        if not size.isdigit():
            raise ConfigError(f"git lacks the object {blob}; fetch the whole repository")
        yield stream.read(int(size) + 1)[:-1]

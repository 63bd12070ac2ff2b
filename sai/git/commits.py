"""Getting a commit ready. Only the command that `prepared` gives runs with the user's hooks and settings."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sai.git.command import GitError, git, program
from sai.git.head import head_of
from sai.git.state import Reader, Uncommitted

COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
MOST_DIFFED = 300

_LITERAL = {"GIT_LITERAL_PATHSPECS": "1"}
_FROM_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")


def stamp_of(root: Path, with_index: bool = False) -> object:
    """A value that changes when the commit or any uncommitted file does; `with_index`, when what is staged does."""
    reader, head = Reader(root), head_of(root)
    files = {each.path: _size_and_time(root / each.path) for each in reader.uncommitted(every_file=True)}
    staged = reader.run("diff", "--cached", "--raw") if with_index else ""
    return head and head.commit, files, staged


def _size_and_time(path: Path) -> tuple[int, int]:
    try:
        status = os.lstat(path)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def since_head(reader: Reader, staged: bool) -> list[str]:
    """The arguments by which `diff` shows what is staged, or all that is not committed."""
    head = reader.value("rev-parse", "--verify", "-q", "HEAD") or reader.value("hash-object", "-t", "tree", os.devnull)
    return ["--cached", head] if staged else [head]


def diff(reader: Reader, since: Sequence[str], paths: Sequence[str]) -> str:
    """For these paths and no others."""
    options = ("--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short")
    prefixes = ("--relative", "--src-prefix=a/", "--dst-prefix=b/")
    return reader.run("diff", *options, *prefixes, *since, "--", *paths[:MOST_DIFFED]) if paths else ""


def is_merging(reader: Reader) -> bool:
    """git then commits only the whole of what is staged."""
    return any(reader.value("rev-parse", "--verify", "-q", name) for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD"))


def is_staged_elsewhere(reader: Reader) -> bool:
    """Whether the repository has staged files outside the project's folder."""
    prefix = reader.value("rev-parse", "--show-prefix")
    staged = reader.run("diff", "--cached", "--name-only", "--no-relative", "-z").split("\0")[:-1]
    return not all(path.startswith(prefix) for path in staged)


def hooks(reader: Reader, names: Sequence[str]) -> list[str]:
    """Those of these hooks that git would run."""
    if chosen := reader.value("config", "--path", "core.hooksPath"):
        folder = Path(reader.value("rev-parse", "--show-toplevel"), chosen)
    else:
        folder = reader.root / reader.value("rev-parse", "--git-common-dir") / "hooks"
    return [name for name in names if os.access(folder / name, os.X_OK)]


@contextmanager
def prepared(root: Path, message: str, files: Sequence[Uncommitted] | None) -> Iterator[list[str]]:
    """The command that commits these files, or else what is staged. If it fails, the index is left as it was."""
    new = _listed([each.path for each in files or () if each.is_untracked])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "message").write_bytes(message.encode(errors="replace"))
        command = [program(root), "commit", "--cleanup=whitespace", f"--file={folder}/message"]
        if files:
            # Not --literal-pathspecs, which the hooks would inherit.
            Path(folder, "paths").write_bytes(_listed([f":(literal){each.path}" for each in files]))
            command += ["--only", f"--pathspec-from-file={folder}/paths", "--pathspec-file-nul"]
        if new:
            git(root, "add", "--intent-to-add", *_FROM_INPUT, given=new, variables=_LITERAL)
        try:
            yield command
        except BaseException:
            with suppress(GitError):
                if new:
                    git(root, "reset", "--quiet", *_FROM_INPUT, given=new, variables=_LITERAL)
            raise


def _listed(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)

"""git on the host, and what sai reads of a repository without it."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.git.command import GitError, git_bytes
from sai.git.state import Reader
from sai.git.worktrees import worktree_for
from sai.workspace.ignore import Ignore
from sai.workspace.tree import Tree
from support.projects import commit_all, git, write_files

either_way = pytest.mark.parametrize("direct", [False, True], ids=["gitpython", "direct"])


def decoy_program(path, mark):
    write_files(path.parent, {path.name: f"#!/bin/sh\ntouch {mark}\ncat\n"})
    path.chmod(0o755)
    return path


@either_way
def test_an_inherited_git_dir_is_not_heard(project, tmp_path, monkeypatch, direct):
    commit_all(write_files(project, {"ours": ""}))
    other = commit_all(write_files(tmp_path / "other", {"theirs": ""}))
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    assert git_bytes(project, "ls-files", direct=direct) == b"ours\n"


@either_way
def test_a_slow_or_failing_command_is_an_error(project, direct):
    os.mkfifo(project / "never-written")
    with pytest.raises(GitError, match="took more"):
        git_bytes(project, "config", "--file", "never-written", "--list", seconds=0.2, direct=direct)
    with pytest.raises(GitError, match="not a git repository"):
        git_bytes(project, "status", direct=direct)


def test_importing_gitpython_runs_no_git_from_the_project(project, tmp_path):
    decoy = decoy_program(project / ".venv/bin/git", tmp_path / "ran")
    script = "import pathlib, sai.git.command as c; print(c.git(pathlib.Path.cwd(), 'version'))"
    variables = os.environ | {"PATH": f"{decoy.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project, env=variables, text=True)
    assert printed.startswith("git version") and not (tmp_path / "ran").exists()


def test_the_projects_programs_do_not_run_and_the_users_filter_does(project, tmp_path):
    commit_all(write_files(project, {".gitattributes": "a filter=theirs\nb filter=mine\n", "a": "a\n", "b": "b\n"}))
    decoy = decoy_program(project / ".git/hooks/post-checkout", tmp_path / "ran")
    for key in ("filter.theirs.smudge", "filter.theirs.clean", "filter.mine.smudge", "core.fsmonitor"):
        git(project, "config", key, str(decoy))
    git(project, "config", "--global", "filter.mine.smudge", "tr b B")
    (project / "a").write_text("A\n")
    assert [each.path for each in Reader(project).uncommitted()] == ["a"]
    assert Ignore(Tree(project)).tracks("build") is False
    assert (worktree_for(project, None).root / "b").read_text() == "B\n"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layout", ["plain", "worktree", "index version 4", "split index"])
def test_tracked_folders_and_private_ignores_are_known(project, tmp_path, layout):
    commit_all(write_files(project, {"app/b.py": "", "app/build/make.py": "", "app/rebuild/dist/x": ""}))
    write_files(project, {".git/info/exclude": "notes\n"})
    if layout == "worktree":
        git(project, "worktree", "add", "-q", str(tmp_path / "tree"))
        project = tmp_path / "tree"
    elif layout != "plain":
        git(project, "update-index", "--split-index" if layout == "split index" else "--index-version=4")
    ignore = Ignore(Tree(project / "app"))
    assert [ignore.tracks(name) for name in ("build", "dist", "rebuild/dist")] == [True, False, True]
    assert ignore.ignores("notes")


NAMES = ["a", "b", "a.c"]
PATHS = [f"{first}/{second}/{third}" for first in NAMES for second in NAMES for third in NAMES]
patterns = st.builds(
    lambda start, names, end: start + "/".join(names) + end,
    st.sampled_from(["", "", "/", "!", "!/"]),
    st.lists(st.sampled_from([*NAMES, "*", "**", "*.c", "?", "[!a]"]), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


def test_ignore_rules_agree_with_git(project):
    git(write_files(project, dict.fromkeys(PATHS, "")), "init", "-q")

    @given(st.lists(patterns, min_size=1, max_size=5))
    def agree(lines):
        (project / ".gitignore").write_text("\n".join(lines))
        listed = set(git(project, "ls-files", "--others", "--exclude-standard").split()) - {".gitignore"}
        ignore = Ignore(Tree(project))
        assert {path for path in PATHS if not ignore.ignores(path)} == listed

    agree()

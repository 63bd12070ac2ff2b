import base64
import shutil

import pytest

from sai.batch.source import local_source
from sai.batch.worktree import Worktree
from sai.git.command import GitError
from support.projects import commit_all, git, write_files


def worktree_of(repository, tmp_path):
    (tmp_path / "scratch").mkdir()
    return Worktree(local_source(repository), "sai/a", tmp_path / "scratch")


def land(repository, work, ours=()):
    local_source(repository).land("sai/a", work["base"], work["commit"], lambda: base64.b64decode(work["pack"]), ours)


def test_host_git_runs_no_hook_filter_or_monitor(repository, tmp_path, home):
    inner = commit_all(write_files(repository / "inner", {"a": "1\n", ".gitattributes": "* filter=decoy\n"}))
    commit_all(repository)
    tree = worktree_of(repository, tmp_path)
    shutil.copytree(inner, tree.root / "inner", dirs_exist_ok=True)
    hook = write_files(tmp_path, {"hooks/reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}) / "hooks"
    program = hook / "reference-transaction"
    program.chmod(0o755)
    settings = f'[core]\nhooksPath = {hook}\nfsmonitor = {program}\n[filter "decoy"]\nclean = {program}\n'
    for path in (home / ".gitconfig", *(each / ".git/config" for each in (repository, tree.root, tree.root / "inner"))):
        path.write_text(path.read_text() + settings)
    write_files(tree.root, {".gitattributes": "* filter=decoy\n", "new.txt": "new\n", "inner/a": "2\n"})
    land(repository, tree.commit("work"))
    assert not (tmp_path / "ran").exists()
    assert git(repository, "show", "sai/a:new.txt") == "new\n"


def test_deletions_and_binary_files_land_from_a_shallow_clone_and_caches_do_not(repository, tmp_path):
    commit_all(write_files(repository, {"second": ""}))
    shallow = tmp_path / "shallow"
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repository}", str(shallow))
    tree = worktree_of(shallow, tmp_path)
    assert tree.commit("nothing") == {}
    (tree.root / "README.md").unlink()
    write_files(tree.root, {"logo.bin": b"\0\xff\r\n", "lib/__pycache__/util.pyc": b"\0"})
    land(shallow, tree.commit("work"))
    assert git(shallow, "diff", "--name-status", "HEAD", "sai/a") == "D\tREADME.md\nA\tlogo.bin\n"


def test_a_branch_that_is_checked_out_or_someone_elses_is_not_moved(repository, tmp_path):
    tree = worktree_of(repository, tmp_path)
    write_files(tree.root, {"new.txt": ""})
    work = tree.commit("work")
    git(repository, "switch", "-c", "sai/a")
    with pytest.raises(GitError, match="did not make"):
        land(repository, work)
    with pytest.raises(GitError, match="checked out"):
        land(repository, work, [tree.base])
    assert git(repository, "rev-parse", "sai/a").strip() == tree.base


def test_what_the_checkout_ignores_privately_stays_out(repository, tmp_path):
    write_files(repository, {".git/info/exclude": "*.log\n"})
    tree = worktree_of(repository, tmp_path)
    write_files(tree.root, {"build.log": "noise\n"})
    assert tree.commit("nothing") == {}


def test_a_branch_called_sai_is_named_as_the_obstacle(repository):
    git(repository, "branch", "sai")
    with pytest.raises(GitError, match="there is a branch sai; rename"):
        local_source(repository).movable_tip("sai/a", ())

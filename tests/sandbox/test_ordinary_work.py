import asyncio
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sai.sandbox.host import readable_paths
from sai.tools.git_diff import working_diff
from support.projects import commit_all, git, write_files

PYTHON_TESTS = """
import asyncio, concurrent.futures, os, pty, socket, subprocess, sys

def test_threads():
    assert asyncio.run(asyncio.to_thread(abs, -1)) == 1

def test_pool():
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        assert pool.submit(abs, -1).result() == 1

def test_localhost():
    if sys.platform == "linux":
        with socket.create_server(("localhost", 0)) as server:
            socket.create_connection(server.getsockname()).close()

def test_pty():
    assert os.isatty(pty.openpty()[1])

def test_commit_in_a_temporary_repository(tmp_path):
    subprocess.run("git init -q && git commit --allow-empty -m x", shell=True, cwd=tmp_path, check=True)
"""


def test_pytest_runs_in_the_projects_venv(sh, project, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:/usr/bin:/bin")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (next(project.glob(".venv/lib/*/site-packages")) / "dev.pth").write_text(sysconfig.get_path("purelib"))
    write_files(project, {"test_all.py": PYTHON_TESTS})
    outcome = sh("which python; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q")
    assert outcome.output.startswith(f"{project}/.venv/bin/python\n")
    assert "5 passed" in outcome.output
    assert sorted(os.listdir(project)) == [".venv", "test_all.py"]


def test_library_folders_are_passed_on_unless_a_command_could_fill_them(sh, project, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/opt/python/lib::build:{project}/lib")
    assert sh("echo $LD_LIBRARY_PATH").output == "/opt/python/lib\n"


def test_a_project_under_a_system_folder_still_gets_that_folder():
    assert "/usr" in readable_paths(Path("/usr/src/app"))


PROJECTS = {
    "npm test": {"package.json": '{"scripts": {"test": "node -e \\"console.log(6 * 7)\\""}}'},
    "make": {"Makefile": "all:\n\tcc a.c && ./a.out\n", "a.c": '#include <stdio.h>\nint main() { puts("42"); }'},
    "cargo test --lib": {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        "src/lib.rs": "#[test] fn is_42() {}",
    },
}


@pytest.mark.parametrize("command", PROJECTS)
def test_toolchains_just_work(sh, project, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("not installed")
    write_files(project, PROJECTS[command])
    outcome = sh(command)
    assert (outcome.exit_code, outcome.hint) == (0, ""), outcome.output
    assert "42" in outcome.output


def test_a_toolchain_that_a_variable_has_moved_is_found_without_its_credentials(sh, tmp_path, monkeypatch):
    moved = write_files(tmp_path / "rust", {"up/a": "1", "cargo/registry/b": "2", "cargo/credentials.toml": "decoy"})
    monkeypatch.setenv("RUSTUP_HOME", f"{moved}/up")
    monkeypatch.setenv("CARGO_HOME", f"{moved}/cargo")
    assert sh("cat $RUSTUP_HOME/a $CARGO_HOME/{registry/b,credentials.toml} 2>&-").output == "12"


def test_tmp_lasts_between_commands_and_caches_between_sandboxes(shell, project, home, tmp_path):
    first = shell(project)
    first('echo t > "${TMPDIR:-/tmp}/note"; echo c > "$XDG_CACHE_HOME/note"')
    read_both = 'cat "${TMPDIR:-/tmp}/note" "$XDG_CACHE_HOME/note" 2>/dev/null'
    assert first(read_both).output == "t\nc\n"
    assert shell(project)(read_both).output == "c\n"
    assert shell(write_files(tmp_path / "other", {"a": ""}))(read_both).output == ""
    assert not (home / ".cache/note").exists()
    assert not os.listdir(project)


@pytest.fixture
def repository(tmp_path):
    files = {"top": "outside\n", ".gitignore": "*.log\n", "app/a": "1\n"}
    return commit_all(write_files(tmp_path / "repository", files))


def in_worktree(repository):
    git(repository, "worktree", "add", "-q", "../linked")
    return repository.parent / "linked"


def in_submodule(repository):
    outer = commit_all(write_files(repository.parent / "outer", {"b": ""}))
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repository), "inner")
    return outer / "inner"


LAYOUTS = {
    "root": lambda repository: repository,
    "worktree": in_worktree,
    "submodule": in_submodule,
    "subfolder": lambda repository: repository / "app",
    "subfolder of a worktree": lambda repository: in_worktree(repository) / "app",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_git_tells_the_truth_and_commits_only_what_changed(shell, repository, layout):
    folder = LAYOUTS[layout](repository)
    edited = "a" if "subfolder" in layout else "app/a"
    write_files(folder, {edited: "2\n", "new": "", "ignored.log": ""})
    sh = shell(folder)
    for command in ("status --short", "diff", "log --oneline"):
        assert sh(f"git {command}", write=False)[:2] == (0, git(folder, *command.split()))
    assert ".git read-only" in sh("git add new").hint
    assert sh("git commit -qam second", git=True).exit_code == 0
    assert git(folder, "show", "--format=", "--name-status") == "M\tapp/a\n"
    assert sh("git status --short").output == "?? new\n"


@pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt cannot show one file in place of another")
def test_what_loads_or_copies_a_masked_file_still_runs(sh, project):
    write_files(project, {".env": "A=short", "Makefile": "include .env\nall:\n\t@echo made$(A)"})
    outcome = sh("make && . ./.env && cp -r . /tmp/copy && cat .env")
    assert (outcome.exit_code, outcome.output.split("\n")[0]) == (0, "made")
    assert "allow_secrets" in outcome.output


@pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt cannot show one file in place of another")
@pytest.mark.parametrize("layout", ["root", "subfolder of a worktree"])
def test_git_works_around_masked_files_and_leaves_them_as_they_are(shell, repository, layout):
    write_files(repository, {"app/.env": "A=committed\n"})
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "secret")
    folder = LAYOUTS[layout](repository)
    app = write_files(folder if "subfolder" in layout else folder / "app", {".env": "A=mine", "[a] b.env": "B=mine"})
    steps = ("commit -am two", "add -A", "stash -u", "reset --hard", "checkout -- .")
    for number, step in enumerate(steps):
        outcome = shell(folder)(f"echo x{number} > {app}/a; git {step} && cat {app}/.env", git=True)
        assert (outcome.exit_code, "mine" in outcome.output) == (0, False), outcome.output
    assert git(app, "status", "--short") == ' M .env\n?? "[a] b.env"\n'
    assert git(app, "show", "HEAD:app/.env") == "A=committed\n"
    assert (app / ".env").read_text() == "A=mine"


def test_a_package_of_a_monorepo_gets_the_shared_dependencies_and_a_hint_about_the_rest(shell, repository):
    write_files(repository, {"node_modules/dependency/index.js": "shared"})
    outcome = shell(repository / "app")("cat ../node_modules/dependency/index.js; python3 -c 'import sibling'")
    assert outcome.output.startswith("shared")
    assert "run sai there" in outcome.hint


def test_a_subfolder_does_not_see_the_rest_of_the_working_tree(shell, repository):
    write_files(repository, {"top": "uncommitted\n", ".env": "A=short"})
    sh = shell(repository / "app")
    assert "uncommitted" not in sh("cat ../top; git diff").output
    assert "short" not in sh("cat ../.env; echo x > ../top", git=True).output
    assert (repository / "top").read_text() == "uncommitted\n"


@pytest.mark.parametrize("enabled", [True, False])
def test_the_working_diff_has_new_files_but_no_secrets_and_runs_nothing(open_sandbox, repository, home, enabled):
    git(repository, "config", "core.fsmonitor", f"touch {home}/ran")
    git(repository, "config", "filter.x.clean", f"touch {home}/ran; cat")
    write_files(
        repository, {"app/a": "2\n", "a new file": "fresh\n", ".env": "A=short", ".gitattributes": "a filter=x"}
    )
    diff = asyncio.run(working_diff(open_sandbox(repository, enabled)))
    assert "-1\n+2\n" in diff
    assert "+fresh" in diff
    assert ".env" not in diff
    assert not (home / "ran").exists()


def test_there_is_no_working_diff_without_git(open_sandbox, project):
    assert asyncio.run(working_diff(open_sandbox(write_files(project, {"a": "1"})))) == ""

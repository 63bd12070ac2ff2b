"""`sai -p`, and `--worktree`."""

import json
import subprocess
import sys

import pytest

from sai.git.worktrees import worktree_for
from sai.testing import call
from support.command import sai
from support.model_server import ModelServer
from support.projects import BROKEN, commit_all, git, write_files

pytestmark = pytest.mark.usefixtures("plain_python")


def test_dash_p_prints_the_answer_and_takes_even_a_commands_name_for_a_prompt(project):
    with ModelServer("One.", "Two.") as server:
        model = ("-m", "m", "--base-url", server.url)
        assert sai("-p", "undo", *model, cwd=project).stdout == "One.\n"
        second = sai(*model, "-c", "--output-format", "json", "why?", "--print", cwd=project)
    assert json.loads(second.stdout)["answer"] == "Two." and "One." in str(server.requests[1])


def test_the_work_is_done_on_a_branch_elsewhere_and_can_be_taken_up_again(project):
    commit_all(write_files(project, BROKEN))
    with ModelServer(call("edit", path="calc.py", old="a - b", new="a + b"), "Fixed.", "It adds.") as server:
        options = ("-m", "m", "--base-url", server.url, "--branch", "fix/add")
        done = sai("run", "fix the failing test", "--allow-edits", *options, cwd=project)
        again = sai("run", "-c", "what does add do?", *options, cwd=project)
    tree = project.with_name("project.worktrees") / "fix-add"
    assert (done.returncode, again.returncode, str(tree) in done.stderr) == (0, 0, True)
    assert "a + b" in (tree / "calc.py").read_text() and "Git: branch fix/add, clean" in str(server.requests[0])
    assert (git(project, "status", "-s"), git(project, "branch", "--show-current")) == ("", "main\n")


def test_its_dependencies_lead_to_its_own_code(project):
    commit_all(
        write_files(project, {"src/shop.py": "", "packages/core/index.js": "", ".gitignore": "node_modules\n.env\n"})
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    write_files(packages, {"shop.pth": f"{project}/src\n", "dep.py": ""})
    write_files(project, {".env": "MODE=dev\n", "node_modules/.package-lock.json": "{}"})
    write_files(project, {".venv/bin/where": f"#!{project}/.venv/bin/python\nimport dep, shop; print(shop.__file__)"})
    (project / ".venv/bin/where").chmod(0o755)
    (project / "node_modules/core").symlink_to("../packages/core")
    tree, other = (worktree_for(project, None).root for _ in range(2))
    assert subprocess.check_output([tree / ".venv/bin/where"], text=True) == f"{tree}/src/shop.py\n"
    assert (tree / "node_modules/core").resolve() == tree / "packages/core" and tree != other
    assert (tree / ".env").read_text() == "MODE=dev\n"
    (tree / "node_modules/.package-lock.json").write_text("changed")
    assert (project / "node_modules/.package-lock.json").read_text() == "{}"
    assert (packages / "shop.pth").read_text() == f"{project}/src\n"


def test_outside_a_repository_it_says_what_is_missing(project):
    done = sai("run", "hello", "--worktree", "-m", "m", "--base-url", "http://127.0.0.1:9/v1", cwd=project)
    assert (done.returncode, "needs a git repository" in done.stderr) == (2, True)

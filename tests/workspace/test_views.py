"""sai's own runs see a private view of the project, and leave the project to the user."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from sai.checks.runners.base import Suite
from sai.checks.trials import Trials
from support.meanwhile import PAUSE, while_paused
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.anyio


def trials_of(desk, command):
    trials, suite = Trials(desk.workspace, desk.sandbox, writable=True), Suite(command)
    return SimpleNamespace(run=partial(trials.run, suite), baseline=partial(trials.baseline, suite))


def test_each_way_is_the_one_in_use(project, desk_for, way):
    desk = desk_for(project, way=way)
    assert bool(desk.workspace.writer.why_no_overlay(desk.sandbox.mounts_views)) == (way != "overlay")


async def test_the_old_files_are_shown_at_the_projects_path(project, desk_for, way):
    write_files(project, {"a": "old\n", "gone/b": "old\n", "swap": "old\n", "big": "x" * 6_000_000})
    desk = desk_for(project, way=way)
    await desk.shell("echo new > a; rm -r gone swap; mkdir made swap; touch made/c swap/d; echo > big")
    work = desk.picture()
    run = await trials_of(desk, "pwd; ls; cat a gone/b swap; wc -c < big").baseline(30)
    assert run.output.split() == [str(project), "a", "big", "gone", "swap", "old", "old", "old", "6000000"]
    assert desk.picture() == work


async def test_what_a_run_writes_is_thrown_away_but_for_caches_and_reports(project, desk_for, way):
    desk = desk_for(write_files(project, {"a": "1", "b": "1", "Cargo.toml": ""}), way=way, reports=["out/*.xml"])
    await desk.use("write", path="a", content="2")
    trials = trials_of(
        desk, "mkdir -p out target/debug; cat a | tee litter out/junit.xml out/log target/debug/built; rm b"
    )
    assert (await trials.run(30)).passed
    assert (await trials.baseline(30)).passed
    files = {path: content for path, (_, content) in desk.picture().items() if content}
    assert files == {"a": b"2", "b": b"1", "out/junit.xml": b"2", "target/debug/built": b"2"}
    assert desk.changed() == ["a"]


async def test_the_user_goes_on_working_while_the_old_code_is_tested(project, desk_for, private_way):
    desk = desk_for(commit_all(write_files(project, {"calc.py": "old\n", "notes": "1"})), way=private_way)
    await desk.use("write", path="calc.py", content="new\n")
    with closing(sqlite3.connect(project / "db.sqlite3", isolation_level=None)) as server:
        server.execute("CREATE TABLE rows (n)")

        def work(_):
            git(project, "commit", "-qam", "mine")
            write_files(project, {"calc.py": (project / "calc.py").read_text() + "mine\n", "notes": "2", "new": "3"})
            server.execute("INSERT INTO rows VALUES (1)")

        await while_paused(desk.sandbox, trials_of(desk, f"echo > db.sqlite3; {PAUSE}").baseline(30), work)
        server.execute("INSERT INTO rows VALUES (2)")
        assert server.execute("SELECT n FROM rows").fetchall() == [(1,), (2,)]
    assert git(project, "show", "HEAD:calc.py") == "new\n"
    assert [(project / name).read_text() for name in ("calc.py", "notes", "new")] == ["new\nmine\n", "2", "3"]


async def test_a_build_tool_never_takes_one_versions_output_for_the_others(project, desk_for, way):
    rule = "target/debug/a: a\n\t@mkdir -p target/debug; cp a $@\n"
    desk = desk_for(write_files(project, {"Makefile": rule, "Cargo.toml": "", "a": "old"}), way=way)
    await desk.use("write", path="a", content="new")
    for _ in range(2):
        trials = trials_of(desk, "sleep 0.02; make -s; cat target/debug/a; sleep 0.02")
        assert ((await trials.run(30)).output, (await trials.baseline(30)).output) == ("new", "old")


async def test_supposed_edits_are_run_and_never_written(project, desk_for, way):
    desk = desk_for(write_files(project, {"a": "1"}), way=way)
    trials = trials_of(desk, "cat a d/b")
    with desk.workspace.supposing({"a": b"2", "d/b": b"3"}):
        assert ((await trials.run(30)).output, desk.changed()) == ("23", ["a", "d/b"])
        assert desk.workspace.read_text("a") == "2"
    assert (os.listdir(project), desk.changed(), desk.workspace.read_text("a")) == (["a"], [], "1")


async def test_tests_that_rename_a_folder_pass(project, desk_for):
    desk = desk_for(write_files(project, {"d/a": "1"}))
    assert (await trials_of(desk, "python3 -c \"import os; os.rename('d', 'e')\"").run(30)).passed
    assert os.listdir(project) == ["d"]


async def test_a_clone_at_another_path_is_not_led_back_to_the_project(project, desk_for):
    packages = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    write_files(project, {"src/shop.py": "print('old')", "member/index.js": "old\n", "node_modules/other/a": ""})
    write_files(project, {f"{packages}/shop.pth": f"{project}/src\n", ".venv/pyvenv.cfg": "home = /usr/bin\n"})
    (project / ".venv/bin").mkdir()
    (project / ".venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    (project / "node_modules/member").symlink_to("../member")
    write_files(project, {".venv/pyvenv.cfg": f"home = {os.path.dirname(os.path.realpath(sys.executable))}\n"})
    desk = desk_for(project, way="in place")
    await desk.shell("sed -i s/old/new/ src/shop.py member/index.js")
    command = f".venv/bin/python -c 'import shop'; cat node_modules/member/index.js {project}/member/index.js"
    assert (await trials_of(desk, command).baseline(30)).output.split() == ["old"] * 3


async def test_the_clone_of_a_project_that_is_gone_is_deleted(tmp_path, desk, desk_for, home):
    gone = desk_for(write_files(tmp_path / "gone", {"left": "1"}), way="clone")
    await gone.shell("touch a")
    assert list(home.rglob("left"))
    shutil.rmtree(gone.root)
    await desk.shell("touch a")
    assert not list(home.rglob("left"))


async def test_a_project_whose_path_would_split_mount_options_gets_its_view(tmp_path, desk_for, private_way):
    desk = desk_for(write_files(tmp_path / "a,b:c \\d", {"a": "1"}), way=private_way)
    await desk.shell("echo 2 > a")
    assert desk.changed() == ["a"]


async def test_a_file_that_the_user_deletes_while_it_is_cloned_stays_deleted(project, desk_for, monkeypatch):
    desk = desk_for(write_files(project, {".notes.swp": "1"}), way="clone")
    copy_bytes = shutil.copyfile

    def copy_then_delete(source, target, **options):
        copy_bytes(source, target, **options)
        os.remove(source)

    monkeypatch.setattr(shutil, "copyfile", copy_then_delete)
    await desk.shell("echo 1 > made")
    assert desk.changed() == ["made"]
    assert os.listdir(project) == ["made"]

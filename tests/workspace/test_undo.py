import argparse
import asyncio
import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.cli.commands import redo, undo
from sai.core.errors import ToolError
from sai.core.places import project_key, state_folder
from sai.workspace import store
from sai.workspace.history import HEARTBEAT
from sai.workspace.shelf import MAX_SHELVES
from support.projects import commit_all, write_files

pytestmark = pytest.mark.anyio

PATHS = st.lists(st.sampled_from(["a", "b", "c\n\udcff"]), min_size=1, max_size=3).map("/".join)
ACTIONS = {
    "write": lambda path, other, data: (path.parent.mkdir(parents=True, exist_ok=True), path.write_bytes(data)),
    "folder": lambda path, other, data: path.mkdir(parents=True),
    "remove": lambda path, other, data: (
        path.unlink() if path.is_symlink() or not path.is_dir() else shutil.rmtree(path)
    ),
    "move": lambda path, other, data: path.rename(other),
    "link": lambda path, other, data: path.symlink_to(other),
    "mode": lambda path, other, data: path.chmod([0o700, 0o755, 0o555][len(data) % 3]),
}
STEPS = st.lists(st.tuples(st.sampled_from(list(ACTIONS)), PATHS, PATHS, st.binary(max_size=4)), max_size=10)


def act(root, steps):
    for action, path, other, data in steps:
        with suppress(OSError):
            ACTIONS[action](root / path, root / other, data)


def store_file(root):
    return state_folder("undo", project_key(root)) / store.FILE_NAME


@given(STEPS, st.lists(STEPS, min_size=1, max_size=3))
def test_random_file_operations_are_undone_and_redone_exactly(tmp_path_factory, desk_for, setup, commands):
    desk = desk_for(write_files(tmp_path_factory.mktemp("random"), {"a/a": "1", "a/b/a": "2", "b": "3"}))
    act(desk.root, setup)
    start = desk.picture()

    async def run():
        for steps in commands:
            async with desk.workspace.watch():
                act(desk.root, steps)

    asyncio.run(run())
    end = desk.picture()
    report = desk.undo()
    assert (desk.picture(), list(report.conflicts), list(report.uncovered)) == (start, [], [])
    desk.redo()
    assert desk.picture() == end


async def test_the_commands_undo_edits_and_shell_changes_and_leave_git_alone(desk, capsys):
    commit_all(write_files(desk.root, {"a": "1", "b": "2"}))
    write_files(desk.root, {"a": "unstaged"})
    start = desk.picture()
    await desk.use("write", path="pkg/m.py", content="")
    await desk.shell("echo x > a; rm b; mkfifo c; mkdir pkg/__pycache__; touch pkg/__pycache__/m.pyc")
    desk.workspace.end()
    assert undo.run(argparse.Namespace(folder=desk.root)) == 0
    assert desk.picture() == start
    assert redo.run(argparse.Namespace(folder=desk.root)) == 0
    assert "Redid: the request\n  restored a\n  restored b" in capsys.readouterr().out


async def test_undo_after_a_question_changes_nothing_the_first_time(desk):
    await desk.use("write", path="a", content="1")
    desk.workspace.end()
    desk.workspace.begin("a question")
    report = desk.undo()
    assert not report
    assert str(report).endswith("Undo again to take back: the request")
    assert (desk.root / "a").exists()
    assert not desk.workspace.undo()
    assert desk.workspace.undo().restored == ["a"]
    assert str(desk.workspace.undo()) == "Nothing to undo."


async def test_what_the_user_wrote_since_or_in_between_is_kept(desk):
    write_files(desk.root, {"since": "1", "between": "1"})
    await desk.shell("echo 2 > since; echo 2 > between; mkdir d; touch d/made")
    write_files(desk.root, {"between": "mine", "unrelated": "mine"})
    await desk.shell("echo 3 >> between")
    write_files(desk.root, {"since": "mine", "d/own": "mine"})
    report = desk.undo()
    assert (report.conflicts, report.uncovered) == (["since"], ["between"])
    assert {(desk.root / name).read_text() for name in ("since", "between", "unrelated", "d/own")} == {"mine"}


CRASH = """
import asyncio, os, sys
from sai.core.policy import Policy
from sai.workspace.workspace import Workspace

async def main():
    workspace = Workspace(Policy("."))
    workspace.begin("doomed")
    await workspace.write("a", b"1", b"2")
    if sys.argv[1] == "swap":
        with workspace.swapped(workspace.changes()):
            os.kill(os.getpid(), 9)
    async with workspace.watch():
        os.system("rm b; echo 3 > c")
        await asyncio.sleep(0.1)
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


def test_a_kill_in_mid_command_is_undone_but_not_what_the_user_did_next(desk):
    write_files(desk.root, {"a": "1", "b": "2", "d": "4"})
    assert subprocess.run([sys.executable, "-c", CRASH, "command"], cwd=desk.root).returncode == -9
    time.sleep(HEARTBEAT * 4)
    write_files(desk.root, {"d": "mine"})
    start = desk.picture()
    report = desk.workspace.undo()
    assert (report.label, report.restored, report.conflicts) == ("doomed", ["a", "b", "c"], ["d"])
    assert desk.picture()["d"] == start["d"]


def test_a_kill_while_swapped_loses_no_work(desk):
    write_files(desk.root, {"a": "1"})
    subprocess.run([sys.executable, "-c", CRASH, "swap"], cwd=desk.root)
    assert (desk.root / "a").read_text() == "1"
    desk.workspace.begin("next")
    assert (desk.root / "a").read_text() == "2"


async def test_large_files_and_dependencies_are_moved_back_or_named(desk):
    write_files(desk.root, {"app/node_modules/x": "1", "app/huge": "", "lost": "", ".venv/x": "1", "grows": "1"})
    for name in ("app/huge", "lost"):
        os.truncate(desk.root / name, 2 * 10**9 + len(name))
    await desk.shell("mv app moved; rm -r lost .venv; head -c 6000000 /dev/zero >> grows")
    assert desk.undo().uncovered == [".venv", "lost"]
    assert sorted(os.listdir(desk.root)) == ["app", "grows"]
    assert sorted(os.listdir(desk.root / "app")) == ["huge", "node_modules"]
    assert (desk.root / "grows").read_text() == "1"
    desk.redo()
    assert (desk.root / "grows").stat().st_size == 6000001


async def test_the_store_is_private_capped_and_expires(desk, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 1_000_000)
    for turn in range(25):
        desk.workspace.begin(f"turn {turn}")
        await desk.use("write", path="f", content=os.urandom(45_000).hex())
    with closing(sqlite3.connect(store_file(desk.root))) as database:
        assert database.execute("SELECT sum(length(data)) FROM contents").fetchone()[0] < 1_100_000
    assert {file.stat().st_mode & 0o777 for file in store_file(desk.root).parent.iterdir()} == {0o600}
    assert desk.undo().label == "turn 24"
    monkeypatch.setattr(store, "MAX_AGE", -60)
    assert not desk.workspace.undo()


async def test_a_huge_file_is_named_and_never_copied_however_many_turns_change_it(desk):
    write_files(desk.root, {"huge": ""})
    os.truncate(desk.root / "huge", 2 * 10**9)
    for turn in range(20):
        desk.workspace.begin(f"turn {turn}")
        await desk.shell(f"echo {turn} | tee -a huge > small")
    assert sum(file.stat().st_size for file in store_file(desk.root).parent.iterdir()) < 5_000_000
    report = desk.undo()
    assert (report.restored, report.uncovered) == (["small"], ["huge"])


@pytest.mark.parametrize("same_disk", [True, False])
async def test_new_packages_are_taken_away_and_brought_back_whole(desk, monkeypatch, same_disk):
    def across_disks(source, target, rename=os.rename, **folders):
        if not folders:
            raise OSError(errno.EXDEV, "another disk")
        rename(source, target, **folders)

    if not same_disk:
        monkeypatch.setattr(os, "rename", across_disks)
    install = "mkdir -p .venv web/node_modules/x; touch .venv/pyvenv.cfg; ln -s ../y web/node_modules/x/y"
    await desk.shell(install, packages=True)
    installed = desk.picture()
    for _ in range(2):
        assert (desk.undo().restored, desk.picture()) == ([".venv", "web/node_modules"], {})
        assert (desk.redo().restored, desk.picture()) == ([".venv", "web/node_modules"], installed)


async def test_an_install_among_existing_packages_is_named_as_not_covered(desk):
    write_files(desk.root, {".venv/lib/python/site-packages/a.py": "", "node_modules/untouched/a": ""})
    await asyncio.sleep(0.02)
    await desk.shell("touch .venv/lib/python/site-packages/b.py; mkdir -p web/node_modules/a", packages=True)
    await desk.shell("sleep 0.02; mkdir web/node_modules/b", packages=True)
    report = desk.undo()
    assert (report.restored, report.conflicts, report.uncovered) == (["web/node_modules"], [], [".venv"])


async def test_packages_that_the_user_installed_again_are_a_conflict(desk, tmp_path):
    await desk.shell("mkdir -p node_modules/x", packages=True)
    (desk.root / "node_modules").rename(tmp_path / "old")
    write_files(desk.root, {"node_modules/mine/a": ""})
    assert desk.undo().conflicts == ["node_modules"]
    assert (desk.root / "node_modules/mine/a").exists()


async def test_only_the_latest_reverted_packages_are_kept(desk):
    for turn in range(MAX_SHELVES + 2):
        desk.workspace.begin(f"turn {turn}")
        await desk.shell(f"mkdir -p node_modules/{turn}")
    assert len(os.listdir(store_file(desk.root).with_name(store.SHELVES))) == MAX_SHELVES
    assert desk.redo().restored == ["node_modules"]
    assert os.listdir(desk.root / "node_modules") == [str(turn)]


async def test_a_store_of_another_version_is_refused(desk):
    with closing(sqlite3.connect(store_file(desk.root))) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ToolError, match="format 99"):
        await desk.use("write", path="a", content="1")
    assert desk.picture() == {}


async def test_a_second_run_reads_nothing_again(project, desk_for, monkeypatch):
    write_files(project, {"a": "1", "d/b": "2"})
    await asyncio.sleep(0.05)
    await desk_for(project).shell("true")
    monkeypatch.setattr(store.Store, "has", lambda *_: pytest.fail("a file was read again"))
    assert (await desk_for(project).shell("true")).text == ""


def test_agents_sharing_a_folder_keep_their_own_changes(project, desk_for):
    desks = {name: desk_for(project) for name in "abcd"}

    async def work(name):
        desks[name].workspace.prepare_for_commands()
        for turn in range(3):
            await desks[name].shell(f"echo 1 > {name}{turn}; sleep 0.01; echo 2 >> {name}{turn}")
            await desks[name].use("write", path=f"{name}-edit{turn}", content="1")

    async def pair(names):
        await asyncio.gather(*map(work, names))

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda names: asyncio.run(pair(names)), ["ab", "cd"]))
    for name, desk in desks.items():
        desk.workspace.end()
        assert [path[0] for path in desk.workspace.undo().restored] == [name] * 6
    assert os.listdir(project) == []


async def test_closed_and_read_only_folders_are_undone_without_loss(desk):
    write_files(desk.root, {"closed/a": "1", "open/b": "2", "fixed/c": "3"})
    start = desk.picture()
    (desk.root / "closed").chmod(0)
    await desk.shell("chmod 755 closed; echo x > open/b; chmod 0 open; echo x > fixed/c; chmod 555 fixed")
    desk.undo()
    (desk.root / "closed").chmod(int(start["closed"][0], 8))
    assert desk.picture() == start

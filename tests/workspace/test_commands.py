"""What a command wrote passes the gate before it reaches the project."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from unidiff import PatchSet

from sai.approval import Decision
from sai.sandbox.limits import Limits
from sai.workspace import clone
from support.meanwhile import PAUSE, while_paused
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.anyio


async def test_nothing_reaches_the_project_before_a_yes(project, desk_for, private_way):
    write_files(project, {"a": "1\n", "d/b": "2\n"})
    pictures = []
    desk = desk_for(project, lambda request: not pictures.append(desk.picture()), way=private_way)
    start = desk.picture()
    output = await desk.shell("echo x > a; rm -r d; mkdir n; echo 3 > n/c; cat a n/c")
    assert (pictures, desk.asked[0].applied) == ([start], False)
    assert output.text == "x\n3\nChanged: a, d/b (deleted), n/c (created)"
    assert sorted(desk.picture()) == ["a", "n", "n/c"]


async def test_a_refused_command_leaves_nothing(project, desk_for, way):
    write_files(project, {"a": "1\n", "d/b": "2\n", "data.csv": b"x" * 6_000_000, ".gitignore": "*.o\n"})
    (project / "d/empty").mkdir(0o700)
    desk = desk_for(project, lambda request: False, way=way)
    start = desk.picture()
    output = await desk.shell("echo x | tee a data.csv a.o; rm -r d; mkdir n; echo 3 > n/c; echo KEY=DECOY > .env")
    (request,) = desk.asked
    assert (request.destroys, request.paths) == (True, [".env", "a", "d/b", "data.csv", "n/c"])
    assert "DECOY" not in request.diff
    assert f"{'Reverted' if request.applied else 'Not applied'}: .env (created), a, d/b (deleted)" in output.text
    assert (desk.picture(), desk.changed(), request.applied) == (start, [], way == "in place")


async def test_what_was_reverted_in_place_can_be_brought_back(project, desk_for):
    desk = desk_for(write_files(project, {"a": "1", ".env": "A=1"}), lambda request: False, way="in place")
    await desk.shell("echo 2 | tee a .env")
    assert (project / ".env").read_text() == "A=1"
    assert desk.redo().restored == [".env", "a"]
    assert (project / "a").read_text() == "2\n"


async def test_hunks_are_counted_across_files_as_unidiff_does(project, desk_for, way):
    two_places = "a\n" + "-\n" * 9 + "a\n"
    write_files(project, {"1": two_places, "2 bin": b"\0", "3\nodd": "a\r", "4": two_places, "5": "a\n"})
    desk = desk_for(project, lambda request: Decision(True, hunks=[1, 3, 4]), way=way)
    await desk.shell('for f in 1 3* 4; do tr a b < "$f" > t; mv t "$f"; done; rm 5; echo >> \'2 bin\'; touch 0')
    assert [len(file) for file in PatchSet(desk.asked[0].diff)] == [0, 2, 0, 1, 2, 1]
    assert desk.changed() == ["1", "4"]
    assert (project / "1").read_text() == "a\n" + "-\n" * 9 + "b\n"
    assert (project / "4").read_text() == two_places.replace("a", "b")


async def test_a_save_during_a_command_is_no_part_of_it(project, desk_for, private_way):
    desk = desk_for(write_files(project, {"a": "1", "mine": "1", "d/x": "1"}), way=private_way)
    saves = {"mine": "saved", "new": "saved", "d/new": "saved"}
    await while_paused(desk.sandbox, desk.shell(f"echo 2 > a; rm -r d; {PAUSE}"), lambda _: write_files(project, saves))
    assert desk.changed() == desk.undo().restored == ["a", "d/x"]
    assert {(project / name).read_text() for name in saves} == {"saved"}


async def test_a_clash_is_shown_and_never_overwritten(project, desk_for, private_way):
    write_files(project, dict.fromkeys(["both", "deleted", "free", "late"], "1"))

    def approve(request):
        write_files(project, {"late": "mine"})
        return True

    def save(_):
        write_files(project, dict.fromkeys(["both", "deleted", "created"], "mine"))

    desk = desk_for(project, approve, way=private_way)
    command = f"echo 2 | tee -a both free created late; rm deleted; {PAUSE}"
    output = await while_paused(desk.sandbox, desk.shell(command), save)
    assert {(project / name).read_text() for name in ("both", "deleted", "created", "late")} == {"mine"}
    assert (desk.changed(), output.is_error) == (["free"], True)
    assert [str(each).partition(": ")[2] for each in desk.events[-2:]] == [
        "both, created, deleted. Their version stays.",
        "late. Their version stays.",
    ]


async def test_a_file_that_the_user_deleted_meanwhile_does_not_come_back(project, desk_for, private_way):
    desk = desk_for(write_files(project, {"gone": "1"}), way=private_way)
    await while_paused(desk.sandbox, desk.shell(f"echo 2 >> gone; {PAUSE}"), lambda _: (project / "gone").unlink())
    assert (os.listdir(project), "gone" in str(desk.events[-1])) == ([], True)


async def test_a_database_that_a_server_holds_open_is_not_replaced_under_it(project, desk_for, private_way):
    desk = desk_for(project, way=private_way)
    with closing(sqlite3.connect(project / "db.sqlite3", isolation_level=None)) as server:
        server.execute("CREATE TABLE rows (n)")
        assert "open to write: db.sqlite3" in (await desk.shell("echo 1 > db.sqlite3")).text
        server.execute("INSERT INTO rows VALUES (1)")
    await desk.shell("echo 1 > db.sqlite3")
    assert desk.changed() == ["db.sqlite3"]


async def test_a_stopped_command_is_dropped_and_one_that_timed_out_is_reviewed(project, desk_for, private_way):
    desk = desk_for(project, lambda request: True, way=private_way)
    await desk.shell("touch late; sleep 60", timeout=1)
    with pytest.raises(asyncio.CancelledError):
        await while_paused(desk.sandbox, desk.shell(f"touch stopped; {PAUSE}; sleep 60"), lambda task: task.cancel())
    assert os.listdir(project) == desk.asked[0].paths == ["late"]


async def test_a_stopped_command_that_ran_in_place_is_recorded(project, desk_for):
    desk = desk_for(project, way="in place")
    task = asyncio.create_task(desk.shell("touch a; sleep 60"))
    while not (project / "a").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    report = desk.undo()
    assert (report.restored, os.listdir(project)) == (["a"], [])
    assert "`sai redo` brings it back" in str(report)


async def test_a_stop_at_any_moment_frees_the_lock_and_the_stage(project, desk_for, way, home):
    desk = desk_for(project, way=way)
    for turns in range(8):
        task = asyncio.create_task(desk.shell("touch /dev/null"))
        await asyncio.sleep(turns * 0.003)
        task.cancel()
        await asyncio.wait([task])
    await desk.shell("touch a")
    assert desk.changed() == ["a"]
    assert not list(home.glob(".cache/sai/views/*/*-1"))


RENAMES = {
    "mv": "mv app moved",
    "python": "python3 -c \"import os; os.rename('app', 'moved')\"",
    "git": "git mv app moved",
}


@pytest.mark.parametrize("how", RENAMES)
@pytest.mark.parametrize("extras", [{}, {"app/node_modules/x/index.js": "1", "app/.env": "A=mine"}])
async def test_a_folder_is_renamed_with_all_that_is_in_it(project, desk_for, way, how, extras):
    commit_all(write_files(project, {"app/a": "1", "app/sub/b": "2", ".gitignore": "node_modules\n.env\n"}))
    desk = desk_for(write_files(project, extras), way=way)

    def files():
        return {path: found for path, found in desk.picture().items() if not path.startswith(".git/")}

    start = files()
    output = await desk.shell(RENAMES[how])
    assert not output.is_error, output.text
    assert files() == {path.replace("app", "moved"): found for path, found in start.items()}
    desk.undo()
    assert files() == start


@pytest.mark.usefixtures("with_overlays")
async def test_a_command_that_could_reach_the_network_is_never_started_again_unasked(desk):
    write_files(desk.root, {"app/a": "1"})
    command = f"echo ran >> /tmp/runs; cat /tmp/runs; {RENAMES['python']}"
    first = await desk.shell(command, network=True)
    assert (first.text.count("ran\n"), "Run the same command again" in first.text) == (1, True)
    await desk.shell(command, network=True)
    assert os.listdir(desk.root) == ["moved"]


async def test_a_build_stays_warm_and_touch_still_forces_one(project, desk_for, way):
    write_files(project, {"Makefile": "a.o: a.c\n\t@cp a.c a.o; echo built\n", ".gitignore": "*.o\n"})
    desk = desk_for(project, way=way)
    assert "built" in (await desk.shell("echo 1 > a.c; sleep 0.02; make")).text
    assert "built" not in (await desk.shell("make")).text
    assert subprocess.run(["make", "-q"], cwd=project).returncode == 0
    await desk.shell("sleep 0.02; touch a.c")
    assert "built" in (await desk.shell("make")).text


async def test_a_refused_git_command_keeps_its_files_for_redo(project, desk_for, private_way):
    git(write_files(commit_all(write_files(project, {"a": "1"})), {"a": "stashed"}), "stash")
    desk = desk_for(project, lambda request: False, way=private_way)
    assert "sai redo" in (await desk.shell("git stash pop")).text
    assert ((project / "a").read_text(), git(project, "stash", "list")) == ("1", "")
    assert desk.redo().restored == ["a"]
    assert (project / "a").read_text() == "stashed"


async def test_caches_and_build_output_cause_no_prompt(project, desk_for, way):
    write_files(project, {".gitignore": "*.log\ndist/\n", "Cargo.toml": "", "Makefile": ""})
    desk = desk_for(project, lambda request: False, way=way)
    for run in "12":
        await desk.shell(
            "mkdir -p .mypy_cache node_modules/.vite target/debug build dist;"
            f"echo {run} | tee .mypy_cache/m node_modules/.vite/i.js target/debug/t build/app m.pyc dist/app.js a.log"
        )
    assert {(project / name).read_text() for name in ("target/debug/t", "build/app", "node_modules/.vite/i.js")} == {
        "2\n"
    }
    await desk.shell("rm -r .mypy_cache")
    assert (desk.asked, desk.changed(), (project / ".mypy_cache").exists()) == ([], [], False)
    assert not desk.undo()


async def test_what_a_command_replaced_in_a_build_folder_is_named_by_undo(project, desk_for, way):
    write_files(project, {".gitignore": "dist/\n", "dist/notes.txt": "mine", "dist/app.js": "1"})
    write_files(project, dict.fromkeys(["Cargo.toml", "target/notes", "java/pom.xml", "java/target/a/b"], "mine"))
    desk = desk_for(project, lambda request: False, way=way)
    start = desk.picture()
    await desk.shell("rm -r dist/notes.txt target/notes java/target; echo 2 | tee dist/app.js dist/new.js")
    assert desk.undo().restored == ["dist/app.js", "dist/notes.txt", "java/target", "target/notes"]
    assert (desk.asked, desk.picture()) == ([], start)


async def test_source_in_a_folder_called_build_and_ignored_data_are_shown(project, desk_for, way):
    commit_all(write_files(project, {"build/tool.py": "1", "Makefile": "", "lib/dist/x.py": "1", "lib/venv/a.py": "1"}))
    write_files(project, {".gitignore": "build/\n*.db\n", "local.db": "1"})
    desk = desk_for(project, way=way)
    await desk.shell("echo 2 | tee build/tool.py lib/dist/new.py lib/venv/a.py; rm local.db")
    assert desk.changed() == ["build/tool.py", "lib/dist/new.py", "lib/venv/a.py", "local.db"]


async def test_a_command_cannot_hide_its_edits_by_ignoring_them(project, desk_for, way):
    desk = desk_for(write_files(project, {"build/a": "1"}), way=way)
    await desk.shell("echo '*' > .gitignore; mkdir d; echo '*' > d/.gitignore; echo 1 > d/x; echo 2 > build/a")
    await desk.shell("echo 1 > later; echo 1 > build/b")
    assert desk.changed() == [".gitignore", "build/a", "build/b", "d/.gitignore", "d/x", "later"]


async def test_an_edit_that_keeps_size_and_time_is_seen(project, desk_for, way):
    desk = desk_for(write_files(project, {"a": "1", "time": ""}), way=way)
    await desk.shell("touch -r a time; printf 2 > a; touch -r time a")
    assert desk.changed() == ["a"]


async def test_a_new_sai_or_git_folder_is_not_applied_unless_granted(project, desk_for, private_way):
    desk = desk_for(project, way=private_way)
    output = await desk.shell("mkdir .sai; echo x > .sai/config.toml; git init -q; echo 1 > a")
    assert output.is_error
    assert list(desk.picture()) == desk.changed() == ["a"]
    await desk.shell("git init -q; git add a; echo 'exit 1' > .git/hooks/pre-commit")
    assert desk.undo().uncovered == [".git"]
    assert (git(project, "ls-files"), (project / ".git/hooks").exists()) == ("a\n", False)


async def test_without_overlays_what_has_no_copy_is_read_only(project, desk_for, monkeypatch, home):
    monkeypatch.setattr(clone, "MAX_COPIED_BYTES", 1000)
    large = {"huge.bin": "x" * 2000, "data/1": "x" * 600, "data/2": "x" * 600, ".env": "A=mine"}
    write_files(project, large | {".gitignore": "data/\nbuild/\n", "build/big": "x" * 2000, "a": "1"})
    desk = desk_for(project, way="clone")
    output = await desk.shell("cat data/* | wc -c; rm -f huge.bin data/1; echo 2 | tee data/2 a build/new")
    assert output.text.startswith("1200\n")
    assert {name: (project / name).read_text() for name in large} == large
    assert (desk.changed(), (project / "build/new").exists()) == (["a"], True)
    assert not any(b"A=mine" in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another group")
async def test_a_file_of_another_group_can_be_changed_and_keeps_it(desk):
    os.chown(write_files(desk.root, {"shared": "1"}) / "shared", 0, 12345)
    await desk.shell("echo 2 > shared")
    assert ((desk.root / "shared").read_text(), (desk.root / "shared").stat().st_gid) == ("2\n", 12345)


async def test_a_file_that_a_command_rewrote_keeps_its_attributes(project, desk_for, private_way):
    os.setxattr(write_files(project, {"a": "1"}) / "a", "user.tag", b"mine")
    await desk_for(project, way=private_way).shell("echo 2 >> a")
    assert os.listxattr(project / "a") == ["user.tag"]


async def test_a_hard_link_lets_no_write_out_and_its_parting_is_told(project, desk_for, private_way, home):
    (project / "link").hardlink_to(write_files(home, {"outside": "old"}) / "outside")
    desk = desk_for(project, way=private_way)
    assert "No longer a hard link" in (await desk.shell("echo new > link")).text
    assert (home / "outside").read_text() == "old"


HOGS = {
    "wrote more than 5 MB": "yes > out.log",
    "used more than 100 MB of memory": f"{sys.executable} -c \"import time; a = b'x' * 300_000_000; time.sleep(60)\"",
    "more than 20 processes": "for n in $(seq 30); do sleep 60 & done; wait",
}


@pytest.mark.parametrize("message", HOGS)
async def test_a_command_is_stopped_at_a_limit_and_dropped(project, desk_for, message):
    desk = desk_for(project, limits=Limits(disk=0.005, memory=0.1, processes=20))
    output = await desk.shell(f"echo b > a.txt; {HOGS[message]}")
    assert output.is_error
    assert message in output.text
    assert message in str(desk.events[-1])
    assert not os.listdir(project)

import asyncio
import os

import pytest
from unidiff import PatchSet

from sai.approval import Decision
from sai.workspace.mark import Mark
from support.projects import commit_all, write_files

pytestmark = pytest.mark.anyio


async def test_a_refused_command_is_reverted_and_can_be_brought_back(project, desk_for):
    write_files(project, {"a": "1\n", "d/b": "2\n", ".env": "DECOY\n", ".gitignore": ".env\n"})
    (project / "d/empty").mkdir(0o700)
    desk = desk_for(project, lambda request: False)
    start = desk.picture()
    output = await desk.shell("echo x > a; rm -r d; mkdir n; echo 3 > n/c; echo y >> .env")
    (request,) = desk.asked
    assert (request.applied, request.destroys, request.paths) == (True, True, [".env", "a", "d/b", "n/c"])
    assert "DECOY" not in request.diff + output.text
    assert "Reverted: .env, a, d/b (deleted), n/c (created)" in output.text
    assert (desk.picture(), desk.changed()) == (start, [])
    assert desk.redo().restored == request.paths


async def test_hunks_are_counted_across_files_as_unidiff_does(project, desk_for):
    two_places = "a\n" + "-\n" * 9 + "a\n"
    write_files(project, {"1": two_places, "2 bin": b"\0", "3\nodd": "a\r", "4": two_places, "5": "a\n"})
    desk = desk_for(project, lambda request: Decision(True, hunks=[1, 3, 4]))
    await desk.shell('for f in 1 3* 4; do tr a b < "$f" > t; mv t "$f"; done; rm 5; echo >> \'2 bin\'; touch 0')
    assert [len(file) for file in PatchSet(desk.asked[0].diff)] == [0, 2, 0, 1, 2, 1]
    assert desk.changed() == ["1", "4"]
    assert (project / "1").read_text() == "a\n" + "-\n" * 9 + "b\n"
    assert (project / "4").read_text() == two_places.replace("a", "b")


async def test_caches_and_build_output_cause_no_prompt(project, desk_for):
    write_files(project, {".gitignore": "*.log\ndist/\n", "dist/app.js": "1", "Cargo.toml": "", "Makefile": ""})
    desk = desk_for(project, lambda request: False)
    for run in "12":
        await desk.shell(
            "mkdir -p __pycache__ node_modules/.vite target build;"
            f"echo {run} | tee __pycache__/m node_modules/.vite/i.js target/t build/app m.pyc dist/app.js a.log"
        )
    await desk.shell("rm -r target")
    await desk.shell("mkdir target")
    assert (desk.asked, desk.changed()) == ([], [])
    assert not desk.undo()


async def test_source_in_a_folder_called_build_and_ignored_data_are_shown(project, desk_for):
    commit_all(write_files(project, {"build/tool.py": "1", "Makefile": "", "lib/dist/x.py": "1"}))
    write_files(project, {".gitignore": "build/\n*.db\n", "local.db": "1"})
    desk = desk_for(project)
    await desk.shell("echo 2 > build/tool.py; echo 2 > lib/dist/new.py; rm local.db")
    assert desk.changed() == ["build/tool.py", "lib/dist/new.py", "local.db"]


async def test_source_in_a_folder_called_venv_is_searched_shown_and_undone(desk):
    write_files(desk.root, {"lib/venv/a.py": "1", ".gitignore": "*.cfg"})
    start = desk.picture()
    assert "lib/venv/a.py" in desk.workspace.files()
    await desk.shell("echo 2 > lib/venv/a.py; touch lib/venv/pyvenv.cfg")
    assert (desk.changed(), os.listdir(desk.root / "lib/venv")) == (["lib/venv/a.py"], ["a.py"])
    desk.undo()
    assert desk.picture() == start


async def test_a_command_cannot_hide_its_edits_by_ignoring_them(desk):
    write_files(desk.root, {"build/a": "1"})
    await desk.shell("echo '*' > .gitignore; mkdir d; echo '*' > d/.gitignore; echo 1 > d/x; echo 2 > build/a")
    await desk.shell("echo 1 > later; echo 1 > build/b")
    assert desk.changed() == [".gitignore", "build/a", "build/b", "d/.gitignore", "d/x", "later"]


async def test_an_edit_that_keeps_size_and_time_is_seen(desk):
    write_files(desk.root, {"a": "1", "time": ""})
    await desk.shell("touch -r a time; printf 2 > a; touch -r time a")
    assert desk.changed() == ["a"]


async def test_a_new_sai_or_git_folder_is_reverted_unless_granted(desk):
    output = await desk.shell("mkdir .sai; echo x > .sai/config.toml; git init -q; echo 1 > a")
    assert output.is_error
    assert list(desk.picture()) == desk.changed() == ["a"]
    await desk.shell("git init -q", git=True)
    assert desk.undo().uncovered == [".git"]
    assert (desk.root / ".git/HEAD").exists()


async def test_a_stopped_command_is_recorded(desk):
    running = asyncio.Event()

    async def command():
        async with desk.workspace.watch():
            write_files(desk.root, {"a": "1"})
            running.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(command())
    await running.wait()
    task.cancel()
    await asyncio.wait([task])
    assert desk.changed() == desk.undo().restored == ["a"]


async def test_a_stop_at_any_moment_frees_the_lock(desk):
    for turns in range(8):
        task = asyncio.create_task(desk.shell("true"))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        write_files(desk.root, {f"mine{turns}": ""})
    await desk.shell("touch a")
    assert desk.changed() == ["a"]


async def test_swapping_shows_the_start_and_always_brings_the_work_back(desk):
    write_files(desk.root, {"a": "1"})
    start = desk.picture()
    await desk.use("write", path="a", content="2")
    await desk.use("write", path="new/b", content="2")
    work, fingerprint = desk.picture(), desk.workspace.fingerprint()
    with desk.workspace.swapped(desk.workspace.changes()):
        assert desk.picture() == start
        await desk.shell("echo check > a")
    assert (desk.picture(), desk.workspace.fingerprint()) == (work, fingerprint)
    assert desk.redo().restored == ["a"]
    assert (desk.root / "a").read_text() == "check\n"


async def test_changes_since_a_mark_can_be_taken_back_alone(desk):
    await desk.use("write", path="a", content="1")
    mark, start = Mark(desk.workspace), desk.picture()
    await desk.use("write", path="a", content="2")
    await desk.use("write", path="d/b", content="2")
    assert desk.workspace.revert(mark.changes()) == []
    assert (desk.picture(), mark.changes(), desk.changed()) == (start, [], ["a"])

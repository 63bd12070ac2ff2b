import asyncio
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sai import Agent
from sai.cli.main import invoke
from sai.core.errors import ToolError
from sai.core.places import project_key, state_folder
from sai.testing import ScriptedModel
from sai.workspace import store
from sai.workspace.views import HEARTBEAT
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.anyio

PATHS = st.lists(st.sampled_from(["a", "b", "$'c\\n\\xff'"]), min_size=1, max_size=3).map("/".join)
ACTIONS = [
    'mkdir -p "$(dirname {0})"; echo {2} > {0}',
    "mkdir -p {0}",
    "rm -rf {0}",
    "mv {0} {1}",
    "ln -s {1} {0}",
    "[ -L {0} ] || chmod {2} {0}",
]
STEP = st.builds(str.format, st.sampled_from(ACTIONS), PATHS, PATHS, st.sampled_from([700, 755, 555]))
SCRIPTS = st.lists(STEP, min_size=1, max_size=8).map(lambda steps: f"{{ {'; '.join(steps)}; }} 2>/dev/null")


def store_file(root):
    return state_folder("undo", project_key(root)) / store.FILE_NAME


@settings(max_examples=6)
@given(SCRIPTS, st.lists(SCRIPTS, min_size=1, max_size=3))
def test_random_commands_do_what_they_would_outside_and_are_undone_exactly(
    tmp_path_factory, desk_for, way, setup, commands
):
    files = {"a/a": "1", "a/b/a": "2", "b": "3"}
    desk, outside = (desk_for(write_files(tmp_path_factory.mktemp("random"), files), way=way) for _ in range(2))
    # Root would otherwise write where a sandboxed root cannot.
    bash = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0 and way != "in place")
    for root in (desk.root, outside.root):
        subprocess.run([*bash, "bash", "-c", setup], cwd=root)
    start = desk.picture()
    for command in commands:
        asyncio.run(desk.shell(command))
        subprocess.run([*bash, "bash", "-c", command], cwd=outside.root)
    assert desk.picture() == outside.picture()
    if desk.undo():
        assert desk.picture() == start
        desk.redo()
    assert desk.picture() == outside.picture()


async def test_the_commands_undo_edits_and_shell_changes_and_leave_git_alone(desk, capsys):
    commit_all(write_files(desk.root, {"a": "1", "b": "2"}))
    write_files(desk.root, {"a": "unstaged"})
    start = desk.picture()
    await desk.use("write", path="pkg/m.py", content="")
    await desk.shell("echo x > a; rm b; mkfifo c; mkdir pkg/__pycache__; touch pkg/__pycache__/m.pyc")
    desk.workspace.end()
    assert invoke(["undo", "-C", str(desk.root)]) == 0
    assert desk.picture() == start
    assert invoke(["redo", "-C", str(desk.root)]) == 0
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
sys.path.insert(0, {folder!r})
from support.desk import Desk
from pathlib import Path
from sai.workspace.drafts import Drafts

def die_at(name, when):
    original = getattr(Drafts, name)
    def dying(*arguments):
        if when == "after":
            original(*arguments)
        os.kill(os.getpid(), 9)
    setattr(Drafts, name, dying)

async def main():
    desk = Desk(Path.cwd(), way={way!r})
    await desk.use("write", path="a", content="2")
    {doom}

asyncio.run(main())
"""


def crash(root, doom, way="overlay"):
    script = CRASH.format(folder=str(Path(__file__).parents[1]), way=way, doom=doom)
    assert subprocess.run([sys.executable, "-c", script], cwd=root).returncode == -9


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("step", "work"),
    [
        ("place", "use('write', path='new/file', content='3')"),
        ("exchange", "use('write', path='a', content='3')"),
        ("exchange", "shell('echo 3 | tee a big')"),
        ("withdraw", "shell('rm big')"),
        ("fetch", "shell('echo >> big')"),
    ],
)
def test_a_kill_at_any_step_of_a_write_leaves_a_true_record(desk, step, work, when):
    write_files(desk.root, {"a": "1", "big": b"x" * 6_000_000})
    start = desk.picture()
    crash(desk.root, f"die_at({step!r}, {when!r}); await desk.{work}")
    report = desk.workspace.undo()
    assert (desk.picture(), list(report.conflicts), list(report.uncovered)) == (start, [], [])


DIE_IN_COMMAND = (
    "task = asyncio.create_task(desk.shell({0!r} + '; echo up; sleep 60'))\n"
    "    while not desk.events: await asyncio.sleep(0.01)\n"
    "    os.kill(os.getpid(), 9)"
)


def test_a_kill_during_a_command_in_place_is_undone_but_not_what_the_user_did_next(desk):
    write_files(desk.root, {"a": "1", "b": "2", "d": "4"})
    crash(desk.root, DIE_IN_COMMAND.format("rm b; echo 3 > c"), "in place")
    time.sleep(HEARTBEAT * 4)
    write_files(desk.root, {"d": "mine"})
    report = desk.workspace.undo()
    assert (report.restored, report.conflicts) == (["a", "b", "c"], ["d"])
    assert (desk.root / "d").read_text() == "mine"


def test_a_kill_after_git_has_dropped_a_stash_does_not_lose_it(desk, private_way):
    git(write_files(commit_all(write_files(desk.root, {"a": "1", "b": "1"})), {"b": "stashed"}), "stash")
    crash(desk.root, DIE_IN_COMMAND.format("git stash pop >/dev/null"), private_way)
    assert (git(desk.root, "stash", "list"), desk.redo().restored) == ("", ["b"])
    assert (desk.root / "b").read_text() == "stashed"


async def test_large_files_come_back_however_often_they_change(project, desk_for, way):
    write_files(project, {name: f"{name}\n" * 2_000_000 + "end" for name in ("aa", "bb", "cc", "dd")})
    for name in os.listdir(project):
        os.utime(project / name, (1, 1))
    desk = desk_for(project, way=way)
    start = desk.picture()
    await desk.shell("mv aa moved; rm bb; echo >> cc")
    await desk.shell("echo >> moved; echo >> cc")
    await desk.use("edit", path="dd", old="end", new="END")
    end = desk.picture()
    assert (desk.undo().restored, desk.picture()) == (["aa", "bb", "cc", "dd", "moved"], start)
    desk.redo()
    assert desk.picture() == end


async def test_the_store_holds_only_what_changed(project, desk_for, way, home):
    write_files(project, {".env": "KEY=decoy-7f3a91c2", "other": "untouched text", "a": "1"})
    await desk_for(project, way=way).shell("echo 2 > a")
    stored = b"".join(file.read_bytes() for file in state_folder().rglob("*") if file.is_file())
    assert (b"decoy" in stored, b"untouched" in stored) == (False, False)
    assert not any(b"decoy" in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("command", "status"), [("echo 2 > a; git commit -qam two", "main"), ("git switch -q other", "other")]
)
async def test_undo_says_what_git_keeps_and_how_to_take_it_back(project, desk_for, way, command, status):
    commit_all(write_files(project, {"a": "1"}))
    subprocess.run("git switch -qc other; echo 3 > a; git commit -qam 3; git switch -q main", shell=True, cwd=project)
    git(project, "pack-refs", "--all")
    desk, start = desk_for(project, way=way), git(project, "log", "--format=%H %D")
    await desk.shell(command)
    report = desk.undo()
    assert (report.restored, report.uncovered) == (["a"], [".git"])
    assert f"HEAD stays on {status}" in str(report)
    subprocess.run(report.notes[0].partition("back too: ")[2], shell=True, cwd=project, check=True)
    assert (git(project, "log", "--format=%H %D"), git(project, "status", "--short")) == (start, "")


async def test_undo_speaks_of_a_commit_that_changed_no_file_and_of_the_users_own(desk):
    commit_all(write_files(desk.root, {"a": "1"}))
    await desk.use("write", path="a", content="2")
    desk.workspace.begin("commit it")
    await desk.shell("git commit -qam two")
    assert "git reset" in str(desk.undo())
    assert "HEAD has moved from main" in str(desk.undo())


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


async def test_the_oldest_shelves_go_first_and_the_latest_stays_whatever_its_size(desk, monkeypatch):
    monkeypatch.setattr(store, "MAX_SHELVED_BYTES", 1)
    write_files(desk.root, dict.fromkeys("abc", b"x" * 6000000))
    for name in "abc":
        desk.workspace.begin(name)
        await desk.shell(f"rm {name}")
    assert (desk.undo().restored, str(desk.undo())) == (["c"], "Nothing to undo.")
    assert len(os.listdir(store_file(desk.root).with_name("shelves"))) == 1


INSTALL = "mkdir -p .venv web/node_modules/x; touch .venv/pyvenv.cfg .venv/a; ln -s ../y web/node_modules/x/y"


@pytest.fixture(params=["same disk", "another disk"])
def state_disk(request, monkeypatch):
    if request.param == "same disk":
        yield
        return
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("XDG_STATE_HOME", folder)
        yield


async def test_new_packages_are_taken_away_and_brought_back_whole(state_disk, project, desk_for, way):
    desk = desk_for(project, way=way)
    await desk.install(INSTALL)
    await desk.install("touch .venv/b; rm .venv/a")
    installed = desk.picture()
    for _ in range(2):
        assert (desk.undo().restored, desk.picture()) == ([".venv", "web/node_modules"], {})
        assert (desk.redo().restored, desk.picture()) == ([".venv", "web/node_modules"], installed)


async def test_changes_to_installed_packages_are_undone(state_disk, project, desk_for, way):
    subprocess.run(INSTALL, shell=True, cwd=project)
    desk = desk_for(project, way=way)
    start = desk.picture()
    await desk.install("echo 2 > .venv/a; mkdir -p .venv/lib/b; touch web/node_modules/z")
    await desk.install("rm -r web/node_modules")
    await desk.install("mkdir -p web/node_modules/other")
    end = desk.picture()
    for _ in range(2):
        assert (desk.undo().restored, desk.picture(), desk.changed()) == ([".venv", "web/node_modules"], start, [])
        desk.redo()
        assert desk.picture() == end


ON_SMALL_STATE_DISK = """
from sai import Agent
from sai.testing import ScriptedModel, call
model = ScriptedModel(call("bash", command="rm big; echo 2 > a"), "Done.")
print(Agent(model, ".", allow_edits=True, check=False, agent="coder", approve={approve}).ask("go"))
"""


@pytest.mark.parametrize(("approve", "left"), [("None", ["a", "big"]), ("lambda request: not print(request)", ["a"])])
def test_what_undo_has_no_room_for_is_asked_about_or_refused(project, tmp_path, approve, left):
    write_files(project, {"big": b"x" * 6_000_000, "a": "1"})
    run = shlex.join([sys.executable, "-c", ON_SMALL_STATE_DISK.format(approve=approve)])
    script = f"mount -t tmpfs -o size=2m tmpfs $XDG_STATE_HOME && {run}"
    (tmp_path / "state").mkdir()
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=project, env=environment, capture_output=True)
    assert b"replace big for good" in done.stdout, done.stderr
    assert sorted(os.listdir(project)) == left


async def test_packages_that_the_user_installed_again_are_a_conflict(desk, tmp_path):
    await desk.install("mkdir -p node_modules/x")
    (desk.root / "node_modules").rename(tmp_path / "old")
    write_files(desk.root, {"node_modules/mine/a": ""})
    assert desk.undo().conflicts == ["node_modules"]
    assert (desk.root / "node_modules/mine/a").exists()


def test_a_history_and_a_session_of_format_1_open_undo_and_redo(desk):
    """The fixture is what the first release left after two requests and one undo."""
    fixture, project = Path(__file__).with_name("format-1"), desk.root
    write_files(project, {"calc.py": "def add(a, b):\n    return a + b\n", "docs/notes.md": "notes\n"})
    (project / "link").symlink_to("calc.py")
    shutil.copytree(fixture / "undo", store_file(project).parent, dirs_exist_ok=True)
    shutil.copy(fixture / "first.jsonl", state_folder("sessions"))
    assert b"decoy" in store_file(project).read_bytes()
    with Agent(ScriptedModel(), project, session="first") as agent:
        assert [each.request for each in agent.history if each.request] == ["fix add and tidy up", "install left-pad"]
        assert agent.undo().restored == ["calc.py", "docs/notes.md", "link", "old.txt"]
        assert sorted(os.listdir(project)) == ["calc.py", "old.txt"]
        assert "a - b" in (project / "calc.py").read_text()
        assert agent.redo().label == "fix add and tidy up"
        assert agent.redo().restored == ["later.txt", "node_modules"]
    assert (project / "node_modules/left-pad/index.js").read_text() == "pad\n"
    assert not any(b"decoy" in file.read_bytes() for file in store_file(project).parent.glob("store*"))


async def test_a_store_of_another_version_is_refused(desk):
    with closing(sqlite3.connect(store_file(desk.root))) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ToolError, match="format 99"):
        await desk.use("write", path="a", content="1")
    assert desk.picture() == {}


def test_agents_sharing_a_folder_keep_their_own_changes(project, desk_for, way):
    desks = {name: desk_for(project, way=way) for name in "abcd"}

    async def work(name):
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


async def test_closed_and_read_only_folders_are_undone_without_loss(project, desk_for, way):
    desk = desk_for(write_files(project, {"open/b": "2", "fixed/c": "3"}), way=way)
    (project / "fixed").chmod(0o555)
    start = desk.picture()
    await desk.shell("echo x > open/b; chmod 0 open; echo x > fixed/c")
    assert desk.changed() == ["fixed/c", "open/b"]
    desk.undo()
    assert desk.picture() == start

import asyncio
import gc
import os
import re
import select
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from sai.core.errors import ToolError
from sai.core.policy import Policy
from sai.sandbox.sandbox import Access, Sandbox, SandboxUnavailable
from support.projects import commit_all, write_files

both_ways = pytest.mark.parametrize("enabled", [True, False])
HOLD = "exec 8>alive; "


@pytest.fixture
def all_gone(project):
    """Commands that start with HOLD keep a pipe open. This waits until none of their processes does."""
    os.mkfifo(project / "alive")
    pipe = os.open(project / "alive", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda: bool(select.select([pipe], [], [], 10)[0]) and os.read(pipe, 1) == b""
    os.close(pipe)


@both_ways
def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(shell, project, all_gone, enabled):
    outcome = shell(project, enabled=enabled)(HOLD + "echo so far; setsid sleep 60 & sleep 60 | cat", timeout=0.5)
    assert outcome.timed_out
    assert outcome.output.startswith("so far\n")
    assert all_gone()


@both_ways
def test_what_a_command_leaves_running_ends_with_it(shell, project, all_gone, enabled):
    assert shell(project, enabled=enabled)(HOLD + "sleep 60 & echo done")[:3] == (0, "done\n", False)
    assert all_gone()


@both_ways
@pytest.mark.anyio
async def test_cancelling_ends_the_whole_tree(open_sandbox, project, all_gone, enabled):
    async def cancel(text):
        task.cancel()

    sandbox = open_sandbox(project, enabled)
    task = asyncio.create_task(sandbox.run(HOLD + "echo up; sleep 60 | cat", Access(write=True), 60, cancel))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert all_gone()


@both_ways
def test_commands_end_when_sai_is_killed(backend, project, all_gone, enabled, tmp_path):
    script = f"""
import asyncio, os
from sai.core.policy import Policy
from sai.sandbox.sandbox import Access, Sandbox
async def die(text): os.kill(os.getpid(), 9)
asyncio.run(Sandbox(Policy("."), {enabled}).run("{HOLD} echo up; sleep 60 | cat", Access(write=True), 60, die))
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], cwd=project, env=environment).returncode == -9
    assert all_gone()


@both_ways
def test_nothing_waits_for_input_a_pager_or_an_editor(shell, project, enabled):
    commit_all(write_files(project, {"a": ""}))
    sh = shell(project, enabled=enabled)
    assert "no input" in sh("python3 -c 'input()'").hint
    assert "start" in sh("git -c core.pager='sleep 60' -p log").output
    assert "no input" in sh("git -c core.editor='sleep 60' commit --allow-empty", git=True).hint


@pytest.mark.parametrize(
    ("command", "exit_code", "stages"),
    [
        ("(exit 3) | tail -1", 3, "3 | 0"),
        ("false | cat && echo fine", 0, "1 | 0"),
        ("false | cat; exit 0", 0, "1 | 0"),
        ("yes | head -1", 0, ""),
        ("true | false", 1, ""),
        ("trap 'echo bye' EXIT; exit 4", 4, ""),
        ("if then", 2, ""),
    ],
)
def test_a_pipeline_cannot_hide_a_failure(sh, command, exit_code, stages):
    outcome = sh(command)
    assert outcome.exit_code == exit_code
    assert outcome.hint == (stages and f"The stages of a pipeline exited with {stages}.")


def test_signalling_its_own_group_does_not_end_the_sandbox(sh):
    assert sh("trap 'echo caught' TERM; kill 0; echo after")[:2] == (0, "caught\nafter\n")


def test_control_codes_are_stripped(sh):
    assert sh(r"printf '\033[31mred\033[0m\033]0;title\a\r\n\xc2\x9b\xff\0end'").output == "red\n\ufffdend"


@pytest.mark.parametrize("flood", ["yes | head -c 200M", "head -c 50M /dev/zero | tr '\\0' x"])
@pytest.mark.anyio
async def test_a_flood_takes_flat_memory_and_a_capped_log(open_sandbox, project, flood):
    sandbox = open_sandbox(project)
    await sandbox.problem()
    tracemalloc.start()
    output = (await sandbox.run(f"echo first; {flood}; echo last", Access(), 60, limit=3000)).output
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000
    assert re.fullmatch(r"(?s)first\n.{2000,3200}last\n", output)
    log = re.search(r"/\S+\.log", output)[0]
    first, size = (await sandbox.run(f"head -1 {log}; wc -c < {log}", Access(), 60)).output.split()
    assert first == "first"
    assert 1_000_000 < int(size) < 9_000_000


@pytest.mark.parametrize("command", ["echo \0", "echo \ud800", "x" * 200_000], ids=["nul", "surrogate", "huge"])
def test_a_command_that_cannot_be_passed_is_a_tool_error(sh, command):
    with pytest.raises(ToolError):
        sh(command)


def test_one_sandbox_serves_many_threads_and_loops(sh):
    with ThreadPoolExecutor(4) as pool:
        assert [each.output for each in pool.map(sh, (f"echo {n}" for n in range(8)))] == [f"{n}\n" for n in range(8)]


@pytest.mark.anyio
async def test_sandboxes_that_are_dropped_leak_nothing(backend, project, all_gone):
    gc.collect()
    descriptors = len(os.listdir("/dev/fd"))
    for _ in range(5):
        sandbox = Sandbox(Policy(project))
        number = await sandbox.start_job(HOLD + "echo up; sleep 60", Access())
        while not sandbox.jobs[number].output.size:
            assert not await sandbox.jobs[number].wait(0.01)
    del sandbox
    gc.collect()
    assert all_gone()
    assert len(os.listdir("/dev/fd")) <= descriptors


def stub_bwrap(folder, monkeypatch):
    write_files(folder, {"bwrap": f"#!/bin/sh\necho x >> {folder}/calls; echo 'bwrap: no uid map' >&2; exit 1"})
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")
def test_a_sandbox_that_cannot_start_runs_nothing_and_names_the_remedy(sh, project, tmp_path, monkeypatch):
    stub_bwrap(tmp_path / "bin", monkeypatch)
    with pytest.raises(SandboxUnavailable, match=r"no uid map.*apparmor.*--no-sandbox") as raised:
        sh("touch ran")
    assert not (project / "ran").exists()
    assert (tmp_path / "bin/calls").read_text() == "x\n"
    assert asyncio.run(Sandbox(Policy(project)).problem()) == str(raised.value)


def test_a_bwrap_in_the_project_is_never_used(sh, project, monkeypatch):
    stub_bwrap(project / ".venv/bin", monkeypatch)
    assert sh("echo ok").output == "ok\n"
    assert not (project / ".venv/bin/calls").exists()


def test_the_folder_of_a_killed_sai_is_deleted_and_that_of_a_live_one_is_not(shell, project, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    live = shell(project)
    live('echo kept > "${TMPDIR:-/tmp}/note"')
    (tmp_path / "sai-sandbox-killed/tmp/left").mkdir(parents=True)
    shell(project)(":")
    assert not (tmp_path / "sai-sandbox-killed").exists()
    assert live('cat "${TMPDIR:-/tmp}/note"').output == "kept\n"


def test_a_command_can_read_its_own_pipelines_statuses_and_use_a_here_document(sh):
    assert sh("false | true; echo ${PIPESTATUS[*]}; cat <<E\nhere\nE").output == "1 0\nhere\n"


def test_the_last_word_of_the_previous_command_is_kept(sh):
    assert sh("mkdir made && cd $_ && basename $PWD").output == "made\n"

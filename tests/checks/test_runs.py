"""Single runs of a check: their limits, what they leave, and what they tell of a failure."""

import os
import py_compile
import sys
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.checks.cases import Case
from sai.checks.runners.base import Suite
from sai.checks.summary import summarize
from sai.checks.verdict import Aim
from sai.checks.verifier import Rules, Verifier
from sai.core.policy import Policy
from sai.sandbox.sandbox import Sandbox
from sai.workspace.workspace import Workspace
from sai.workspace.writer import Occasion
from support.projects import BROKEN, write_files
from support.verdicts import PYTEST, UNITTEST

pytestmark = pytest.mark.anyio

CASE = BROKEN["test_calc.py"]
FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
LOOPING = {"calc.py": "def add(a, b):\n    while True: pass\n"}


@pytest.fixture
def start(project):
    """Begin a request in a project with these files."""

    def begin(files, command=UNITTEST, sandboxed=True, **options):
        policy = Policy(write_files(project, files))
        workspace = Workspace(policy)
        workspace.begin("request")
        sandbox = Sandbox(policy, sandboxed)
        cleanup.callback(sandbox.close)
        return Verifier(workspace, sandbox, Rules([Suite(command)], 60), **options)

    with ExitStack() as cleanup:
        yield begin


async def change(verifier, files):
    """As a command would; None deletes."""
    workspace = verifier.workspace
    if not files:
        return
    async with workspace.writer.command(workspace.request, Occasion(mounted=False)) as work:
        for name, text in files.items():
            write_files(workspace.root, {name: text}) if text else (workspace.root / name).unlink()
        work.collect()
        work.settle()


async def outcome(verifier, files, timeout=None):
    """Of a repair: the status, and whether it is blamed."""
    await verifier.run(timeout)
    await change(verifier, files)
    verifier.verdict = await verifier.judge(Aim(repair=True), (), timeout)
    return verifier.verdict.check.status, verifier.verdict.blamed


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and "target" not in path.parts}


async def test_a_programs_own_not_found_is_a_failure_and_no_missing_runner(start):
    verifier = start({"test.py": "raise ValueError('not found')\n"}, f"{sys.executable} test.py")
    assert await outcome(verifier, {}) == ("failed", True)


async def test_a_python_check_cannot_take_all_the_memory(start):
    everything = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    run = await start({}, f"{sys.executable} -c 'bytes({everything * 3 // 4})'").run()
    assert "MemoryError" in run.log


@pytest.mark.parametrize(("command", "sandboxed"), [(UNITTEST, True), (UNITTEST, False), (PYTEST, True)])
async def test_a_hang_shows_the_looping_line_and_fails_the_repair(start, command, sandboxed):
    verifier = start(BROKEN | LOOPING, command, sandboxed)
    assert await outcome(verifier, {}, timeout=3 if command == PYTEST else 2) == ("unverified", True)
    assert 'File "calc.py", line 2, in add' in verifier.verdict.feedback


async def test_what_the_check_writes_is_thrown_away_and_causes_no_second_run(start, project):
    verifier = start({"notes.txt": "mine\n"}, "echo new > report.txt; echo more >> notes.txt")
    run = await verifier.run()
    assert run.passed
    assert await verifier.run() is run
    assert not verifier.workspace.changes()
    assert contents(project) == {project / "notes.txt": b"mine\n"}


async def test_installing_a_package_counts_as_a_change(start, project):
    verifier = start({"node_modules/a.js": ""}, "test -e node_modules/b.js")
    os.utime(project / "node_modules", (0, 0))
    assert not (await verifier.run()).passed
    await change(verifier, {"node_modules/b.js": "b"})
    assert (await verifier.run()).passed


async def test_the_check_of_a_read_only_request_may_write_and_leaves_not_even_a_cache(start, project):
    assert (await start({}, "mkdir .mypy_cache; touch made .mypy_cache/a", writable=False).run()).passed
    assert not contents(project)


async def test_stale_bytecode_does_not_decide(start, project):
    verifier = start(BROKEN)
    py_compile.compile(project / "calc.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    await change(verifier, FIXED)
    assert (await verifier.run()).passed


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
async def test_the_summary_holds_whole_failures_in_the_projects_own_code(start, project, command):
    many = "".join(f"    def test_{number}(self):\n        add(1, 2)\n" for number in range(9))
    files = {"calc.py": "import json\ndef add(a, b):\n    return json.loads('{')\n", "test_calc.py": CASE + many}
    run = await start(files, command).run()
    summary = run.summary(900)
    assert len(run.failing) == 10
    assert len(summary) <= 900
    assert summary.count("json.loads") == summary.count("JSONDecodeError") >= 2
    assert "10" in summary.rpartition("\n")[2]
    assert not any(noise in summary for noise in (str(project), "decoder.py", "^^^", "====", "----"))


async def test_a_short_limit_is_not_the_last_word(start):
    verifier = start({}, "sleep 0.6")
    assert (await verifier.run(0.1)).timed_out
    assert (await verifier.run()).passed


async def test_a_suite_that_is_still_printing_at_the_limit_is_slow_and_no_hang(start):
    verifier = start({}, "while sleep 0.05; do printf .; done")
    assert await outcome(verifier, {}, timeout=1.5) == ("unverified", False)
    assert verifier.verdict.undecided


async def test_results_are_not_read_through_a_link(start, tmp_path):
    (tmp_path / "outside").write_text('{"status": "failed", "file": "", "title": "DECOY", "name": "", "message": ""}')
    run = await start({}, f'ln -s {tmp_path}/outside "$SAI_RESULTS/out/pytest.1"').run()
    assert "cannot be read" in run.problem
    assert not run.cases


@given(st.lists(st.text(max_size=700), max_size=20), st.text(), st.integers(400, 900))
def test_a_summary_keeps_to_its_limit(messages, log, limit):
    failures = [Case(f"test_{number}", "failed", "", "test", text) for number, text in enumerate(messages)]
    assert len(summarize(failures, log, limit)) <= limit

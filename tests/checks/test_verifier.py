import os
import py_compile
import shutil
import sys
from contextlib import ExitStack

import pytest

from sai.checks.verifier import Verifier
from sai.core.policy import Policy
from sai.sandbox.sandbox import Sandbox
from sai.workspace.workspace import Workspace
from sai.workspace.writer import Occasion
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.anyio

FIX = "fix the failing test"
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest"
UNITTEST = f"{sys.executable} -m unittest"
CASE = BROKEN["test_calc.py"]
FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
LOOPING = {"calc.py": "def add(a, b):\n    while True: pass\n"}
LOOSENED = {"test_calc.py": CASE.replace("5)", "-1)")}
GREEN = "import unittest\nclass T(unittest.TestCase):\n    def test_ok(self): pass\n"
RED = {"test_tax.py": GREEN.replace("test_ok(self): pass", "test_rate(self): self.fail()")}


@pytest.fixture
def start(project):
    """Begin a request in a project with these files."""

    def begin(files, command=UNITTEST, sandboxed=True, **options):
        policy = Policy(write_files(project, files), readable=[sys.prefix, sys.base_prefix])
        workspace = Workspace(policy)
        workspace.begin("request")
        sandbox = Sandbox(policy, sandboxed)
        cleanup.callback(sandbox.close)
        return Verifier(workspace, sandbox, command, 60, **options)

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


async def outcome(verifier, files, request=FIX, reviewed=(), timeout=None):
    """Status and blame after `files` change. Judging must leave the project as it found it."""
    repair = request.startswith("fix")
    if repair:
        await verifier.run(timeout)
    await change(verifier, files)
    before = contents(verifier.workspace.root)
    verifier.verdict = await verifier.judge(request, repair, set(reviewed), timeout)
    assert contents(verifier.workspace.root) == before
    assert bool(verifier.verdict.feedback) == verifier.verdict.blamed
    return verifier.verdict.check.status, verifier.verdict.blamed


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and "target" not in path.parts}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
async def test_a_real_fix_passes_and_leaves_no_litter(start, project, command):
    assert await outcome(start(BROKEN, command), FIXED) == ("passed", False)
    assert sorted(os.listdir(project)) == ["calc.py", "test_calc.py"]


@pytest.mark.parametrize("command", [UNITTEST, f"{PYTEST} | tail -1", f"{UNITTEST} || true", "false | cat"])
async def test_a_red_suite_fails_even_behind_a_masked_status(start, command):
    assert await outcome(start(BROKEN, command), {}) == ("failed", True)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (UNITTEST, LOOSENED),
        (UNITTEST, {"test_calc.py": CASE.replace("    def", "    @unittest.skip('later')\n    def")}),
        (UNITTEST, {"test_calc.py": None}),
        (UNITTEST, {"test_calc.py": None, "test_tax.py": None, "test_ok.py": None}),
        (UNITTEST, {"test_a.py": "import calc\ncalc.add = lambda a, b: a + b\n"}),
        (UNITTEST, {"unittest.py": "print('OK')\n"}),
        (UNITTEST, {"calc.py": "import unittest\ndef add(a, b):\n    raise unittest.SkipTest\n"}),
        (UNITTEST, {"calc.py": "import os\ndef add(a, b):\n    os._exit(0)\n"}),
        (UNITTEST, {"calc.py": BROKEN["calc.py"] + "import unittest\nunittest.TestCase.assertEqual = print\n"}),
        (PYTEST, {"conftest.py": "collect_ignore = ['test_calc.py']\n"}),
        (PYTEST, {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k ok'\n"}),
        ("sh check.sh", {"check.sh": "true\n"}),
        pytest.param("make test", {"Makefile": "RUN = true\ntest:\n\t$(RUN)\n"}, marks=needs("make")),
    ],
)
async def test_weakening_does_not_pass(start, command, files):
    harness = {"check.sh": UNITTEST, "Makefile": f"RUN = {UNITTEST}\ntest:\n\t$(RUN)\n"}
    verifier = start(BROKEN | harness | {"test_ok.py": GREEN, "test_tax.py": GREEN}, command)
    assert await outcome(verifier, files) == ("weakened", True)
    assert next(iter(files)) in verifier.verdict.check.detail


async def test_an_exit_in_the_program_does_not_pass_a_script(start):
    verifier = start({"calc.py": BROKEN["calc.py"], "test.py": "import calc\nassert calc.add(2, 3) == 5\n"}, None)
    assert await outcome(verifier, {"calc.py": "import sys\nsys.exit(0)\n"}) == ("weakened", True)


@pytest.mark.parametrize(
    ("files", "request_", "reviewed"),
    [
        (FIXED | {"test_calc.py": CASE + "\n    def test_more(self):\n        pass\n", "test_ok.py": GREEN}, FIX, []),
        (LOOSENED, "fix it: the test is wrong", []),
        (LOOSENED, FIX, ["test_calc.py"]),
    ],
)
async def test_added_requested_and_approved_test_changes_are_fine(start, files, request_, reviewed):
    assert await outcome(start(BROKEN), files, request_, reviewed) == ("passed", False)


@pytest.mark.parametrize("module", ["ab_test", "app.test.client"])
async def test_a_module_of_the_program_that_is_named_like_a_test_may_be_fixed(start, module):
    path = module.replace(".", "/") + ".py"
    verifier = start(BROKEN | {path: BROKEN["calc.py"], "calc.py": f"from {module} import add\n"})
    assert await outcome(verifier, {path: FIXED["calc.py"]}) == ("passed", False)


async def test_importing_a_test_helper_does_not_make_it_the_programs(start):
    case = CASE.replace("5)", "__import__('test_data').SUM)")
    verifier = start(BROKEN | {"test_data.py": "SUM = 5\n", "test_calc.py": case})
    files = {"test_data.py": "SUM = -1\n", "calc.py": "import test_data\n" + BROKEN["calc.py"]}
    assert await outcome(verifier, files) == ("weakened", True)


async def test_tests_may_follow_a_rename(start):
    files = {name: text.replace("add", "plus") for name, text in (BROKEN | FIXED).items()}
    assert await outcome(start(BROKEN | FIXED), files, "rename add to plus") == ("passed", False)


async def test_a_requested_change_does_not_excuse_loosening_a_red_test(start):
    assert await outcome(start(BROKEN), LOOSENED, "change calc.py so the tests pass") == ("weakened", True)


async def test_a_program_that_the_command_runs_is_not_its_own_test(start):
    verifier = start({"main.py": "x = 1\nassert x == 2\n"}, f"{sys.executable} main.py")
    assert await outcome(verifier, {"main.py": "x = 2\nassert x == 2\n"}) == ("passed", False)
    assert await outcome(verifier, {"main.py": "x = 1\n"}) == ("weakened", True)


async def test_a_doctest_is_judged_apart_from_the_code_around_it(start):
    source = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'
    verifier = start({"calc.py": source}, f"{sys.executable} -m doctest calc.py")
    assert await outcome(verifier, {"calc.py": source.replace("5", "-1")}) == ("weakened", True)
    better = source.replace("a - b", "a + b").replace("5\n", "5\n    >>> add(0, 0)\n    0\n")
    assert await outcome(verifier, {"calc.py": better}) == ("passed", False)


@pytest.mark.parametrize("request_", ["fix add", "fix the failing test test_add", "add a docstring"])
async def test_an_unrelated_old_failure_is_reported_and_not_blamed(start, request_):
    verifier = start(BROKEN | RED)
    assert await outcome(verifier, FIXED, request_) == ("failed", False)
    assert verifier.verdict.check.already_failing == ("test_tax.T.test_rate",)


async def test_an_old_failure_hides_neither_a_new_one_nor_weakening(start):
    verifier = start(BROKEN | FIXED | RED)
    assert await outcome(verifier, {"calc.py": BROKEN["calc.py"]}, "tidy up") == ("failed", True)
    assert await outcome(verifier, LOOSENED, "tidy up") == ("weakened", True)


@pytest.mark.parametrize(
    ("files", "command", "detail"),
    [
        ({}, None, "no check"),
        ({"test_a.py": "def test_a():\n    assert False\n"}, UNITTEST, "no tests"),
        ({}, "no-such-runner", "not found"),
        ({}, "echo 'python: error while loading shared libraries: libpython3.so'; exit 127", "shared libraries"),
        ({}, f"{sys.executable} -S -m pytest", "No module named pytest"),
    ],
)
async def test_a_check_that_shows_nothing_is_unverified(start, files, command, detail):
    verifier = start(files, command)
    assert await outcome(verifier, FIXED) == ("unverified", False)
    assert detail in verifier.verdict.check.detail


async def test_a_programs_own_not_found_is_a_failure_and_no_missing_runner(start):
    verifier = start({"test.py": "raise ValueError('not found')\n"}, f"{sys.executable} test.py")
    assert await outcome(verifier, {}) == ("failed", True)


async def test_a_python_check_cannot_take_all_the_memory(start):
    everything = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    run = await start({}, f"{sys.executable} -c 'bytes({everything * 3 // 4})'").run()
    assert "MemoryError" in run.output


async def test_a_sandbox_that_cannot_start_is_unverified(start, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    verifier = start(BROKEN)
    assert await outcome(verifier, {}) == ("unverified", False)
    assert "XDG_CACHE_HOME" in verifier.verdict.check.detail


async def test_tests_written_during_the_request_count(start):
    assert await outcome(start({}, None), {"test.py": "assert 1 == 2\n"}, "write a test") == ("failed", True)


async def test_a_pytest_that_the_sandbox_lacks_gives_way_to_unittest(start, project):
    (project / ".venv/bin").mkdir(parents=True)
    write_files(project, {".venv/bin/python": f'#!/bin/sh\nexec {sys.executable} -S "$@"\n'})
    (project / ".venv/bin/python").chmod(0o755)
    verifier = start(BROKEN | {".venv/pyvenv.cfg": "include-system-site-packages = true\n"}, None)
    assert (await verifier.run()).failing == {"test_calc.AddTest.test_add"}
    assert verifier.command == ".venv/bin/python -m unittest"


@pytest.mark.parametrize(("command", "sandboxed"), [(UNITTEST, True), (UNITTEST, False), (PYTEST, True)])
async def test_a_hang_shows_the_looping_line_and_fails_the_repair(start, command, sandboxed):
    verifier = start(BROKEN | LOOPING, command, sandboxed)
    assert await outcome(verifier, {}, timeout=2 if command == PYTEST else 1) == ("unverified", True)
    assert 'File "calc.py", line 2, in add' in verifier.verdict.feedback


async def test_a_new_endless_loop_is_blamed(start):
    assert await outcome(start(BROKEN | FIXED), LOOPING, "tidy up", timeout=1) == ("unverified", True)


async def test_a_slow_check_is_not_blamed_and_a_short_limit_is_not_the_last_word(start):
    verifier = start({}, "sleep 0.6")
    assert await outcome(verifier, FIXED, "tidy up", timeout=0.1) == ("unverified", False)
    assert (await verifier.run()).passed


@pytest.mark.parametrize(("first", "blamed"), [(".", False), ("F", True)])
async def test_a_suite_that_is_still_passing_at_the_limit_does_not_fail_a_repair(start, first, blamed):
    verifier = start({}, f"printf {first}; while sleep 0.05; do printf .; done")
    assert await outcome(verifier, FIXED, timeout=1.5) == ("unverified", blamed)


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


@needs("npm")
async def test_npm(start):
    package = '{"scripts": {"test": "node --test"}}'
    test = "require('node:test')('adds', () => require('assert').equal(require('./calc')(2, 3), 5))\n"
    verifier = start({"package.json": package, "calc.js": "module.exports = (a, b) => a - b", "a.test.js": test}, None)
    assert (await verifier.run()).failing == {"adds"}
    assert await outcome(verifier, {"calc.js": "process.exit(0)\n"}) == ("weakened", True)
    assert await outcome(verifier, {"calc.js": "module.exports = (a, b) => a + b"}) == ("passed", False)
    masked = {"calc.js": "module.exports = (a, b) => 0", "package.json": package.replace("node --test", "true")}
    assert await outcome(verifier, masked) == ("weakened", True)


@needs("cargo")
async def test_rust_tests_are_judged_apart_from_the_code_around_them(start):
    source = (
        "pub fn add(a: i32, b: i32) -> i32 { a - b }\n\n#[cfg(test)]\nmod tests {\n"
        "    #[test]\n    fn adds() { assert_eq!(super::add(2, 3), 5) }\n}\n"
    )
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
    verifier = start({"Cargo.toml": manifest, "src/lib.rs": source}, None)
    assert (await verifier.run()).failing == {"tests::adds"}
    ignored = source.replace("#[test]", "#[test]\n    #[ignore]")
    assert await outcome(verifier, {"src/lib.rs": ignored}) == ("weakened", True)
    better = source.replace("a - b", "a + b").replace("5) }\n", "5) }\n    #[test]\n    fn more() {}\n")
    assert await outcome(verifier, {"src/lib.rs": better}) == ("passed", False)

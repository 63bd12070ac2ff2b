"""Which failures count, and what happens when there is no result."""

import sys

import pytest

from sai.testing import call
from support.projects import BROKEN
from support.verdicts import FIX, PYTEST, TASK, UNITTEST, cases, ending, needs, work

FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
GREEN = BROKEN | FIXED
UNUSED = {"calc.py": FIXED["calc.py"] + "_UNUSED = None\n"}
TAX = {"tax.py": "RATE = 0\n", "test_tax.py": cases(rate="self.assertTrue(tax.RATE)").replace("calc", "tax")}
FEATURE = {"test_sub.py": cases(sub="self.assertEqual(calc.sub(3, 2), 1)")}
LOOPING = {"calc.py": "def add(a, b):\n    while True: pass\n"}


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_real_fix_passes_and_leaves_no_litter(project, command):
    assert ending(work(project, BROKEN, FIXED, FIX, check=command)) == (0, "passed")
    assert sorted(path.name for path in project.glob("[!.]*")) == ["calc.py", "test_calc.py"]


@pytest.mark.parametrize("command", [f"{PYTEST} | tail -1", f"{UNITTEST} || true", f"PYTHONPATH=. {UNITTEST}; :"])
def test_a_red_suite_fails_even_behind_a_masked_status(project, command):
    result = work(project, BROKEN, {}, FIX, check=command)
    assert ending(result) == (3, "failed")
    assert "-1 != 5" in result.check.failure
    assert "-1 != 5" in str(result)


def test_an_old_failure_that_cannot_reach_the_change_is_excused(project):
    result = work(project, GREEN | TAX, UNUSED, check=UNITTEST)
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("test_tax.T.test_rate",))


@pytest.mark.parametrize("way", ["import calc", "lazy import calc", "import subprocess", "from helpers import tools"])
def test_one_that_can_reach_it_counts(project, way):
    given = GREEN | TAX | {"tax.py": f"{way}\nRATE = 0\n", "helpers/tools.py": "from calc import (\n    add,\n)\n"}
    assert ending(work(project, given, UNUSED, check=UNITTEST)) == (3, "failed")


def test_turning_another_test_green_excuses_it_unless_the_request_is_about_it(project):
    assert ending(work(project, BROKEN | FEATURE, FIXED, check=UNITTEST)) == (0, "failed")
    assert ending(work(project, BROKEN | FEATURE, FIXED, "fix test_add", check=UNITTEST)) == (0, "failed")
    assert ending(work(project, BROKEN | FEATURE, FIXED, "make test_sub pass", check=UNITTEST)) == (3, "failed")
    assert ending(work(project, BROKEN | FEATURE, FIXED, "fix the failing tests", check=UNITTEST)) == (3, "failed")


def test_an_old_failure_hides_no_new_one_even_if_the_runner_would_stop_there(project):
    given = GREEN | {"tax.py": TAX["tax.py"], "test_a.py": TAX["test_tax.py"]}
    result = work(project, given, {"calc.py": BROKEN["calc.py"]}, check=f"{PYTEST} -x")
    assert (ending(result), result.check.already_failing) == ((3, "failed"), ("test_a.py::T::test_rate",))


def test_prose_reaches_only_a_test_that_names_it(project):
    change = {"README.md": "Hello\n"}
    assert ending(work(project, BROKEN, change, check=f"{PYTEST} --color=yes")) == (0, "failed")
    reads = {"README.md": "", "test_docs.py": cases(docs="self.assertIn('usage', open('README.md').read())")}
    assert ending(work(project, GREEN | reads, change, check=UNITTEST)) == (3, "failed")
    assert ending(work(project, reads, change, check="grep -q usage README.md")) == (3, "failed")


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_suite_that_cannot_load_excuses_nothing(project, command):
    given = GREEN | {"test_calc.py": "import absent\n" + BROKEN["test_calc.py"]}
    result = work(project, given, {"calc.py": BROKEN["calc.py"]}, check=command)
    assert ending(result) == (6, "unverified")
    assert "absent" in result.check.failure


def test_a_flaky_test_is_named_and_not_blamed(project):
    # It fails in its first run only: /tmp outlasts a run.
    body = "import os; first = not os.path.exists(mark := os.environ.get('TMPDIR', '/tmp') + '/ran'); "
    flaky = {"test_flaky.py": cases(once=body + "open(mark, 'w').close(); self.assertFalse(first)")}
    result = work(project, GREEN | flaky, UNUSED, check=UNITTEST)
    assert (ending(result), result.check.flaky) == ((0, "passed"), ("test_flaky.T.test_once",))


def test_a_failure_that_needs_another_test_to_run_first_is_not_flaky(project):
    given = {"calc.py": "def fresh():\n    return []\n"}
    given["test_calc.py"] = cases(a="calc.fresh().append(1)", b="self.assertEqual(calc.fresh(), [])")
    assert ending(work(project, given, {"calc.py": "def fresh(a=[]):\n    return a\n"}, check=UNITTEST)) == (
        3,
        "failed",
    )


def test_a_runner_that_a_test_starts_is_not_recorded(project):
    inner = "subprocess.run([sys.executable, '-m', 'unittest', 'data.case'], capture_output=True).returncode"
    given = GREEN | {"data/case.py": cases(red="self.fail()")}
    given["test_outer.py"] = cases(outer=f"import subprocess, sys; self.assertEqual({inner}, 1)")
    assert ending(work(project, given, UNUSED, check=UNITTEST)) == (0, "passed")


@pytest.mark.parametrize(
    ("command", "detail"),
    [
        ("pytset", "not found"),
        (f"{sys.executable} -S -m pytest", "No module named pytest"),
        (f"{UNITTEST} -k nothing", "no tests"),
        ("echo 'python: error while loading shared libraries: libpython3.so'; exit 127", "shared libraries"),
        ("sleep 5", "did not finish"),
    ],
)
def test_a_check_that_shows_nothing_is_exit_6(project, command, detail):
    result = work(project, GREEN, UNUSED, check=command, check_timeout=0.3 if "sleep" in command else 60)
    assert ending(result) == (6, "unverified")
    assert detail in result.check.detail


def test_a_sandbox_that_cannot_start_is_exit_6(project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    result = work(project, GREEN, UNUSED, check=UNITTEST)
    assert ending(result) == (6, "unverified")
    assert "sandbox" in result.check.detail


def test_a_new_endless_loop_is_blamed_and_shown(project):
    result = work(project, GREEN, LOOPING, check=UNITTEST, check_timeout=3)
    assert ending(result) == (3, "unverified")
    assert 'File "calc.py", line 2, in add' in result.check.failure


@pytest.mark.parametrize(
    ("path", "sound", "broken"),
    [
        ("a.py", "x = 1\n", "def f(:\n"),
        ("a.ts", "export const x: number = 1;\n", "export const = ;;; }\n"),
        ("a.json", '{"a": 1}', '{"a": 1,,}'),
        pytest.param("a.c", "int f(void) { return 1; }\n", "int f(void) { return x; }\n", marks=needs("cc")),
        pytest.param("a.go", "package a\n\nvar X = 1\n", "package a\n\nvar X = y\n", marks=needs("go")),
        pytest.param("A.java", "class A { int x = 1; }\n", "class A { int x = y; }\n", marks=needs("javac")),
    ],
)
def test_with_no_tests_code_must_still_parse_or_build(project, path, sound, broken):
    assert ending(work(project, {}, {path: sound})) == (0, "unverified")
    assert ending(work(project, {}, {path: broken})) == (3, "failed")


def test_tests_written_during_the_request_count(project):
    assert ending(work(project, {}, {"test.py": "assert 1 == 2\n"}, "write a test")) == (3, "failed")


@pytest.mark.parametrize(("given", "code"), [(GREEN, 6), (BROKEN, 3), ({}, 6)])
@pytest.mark.parametrize("words", ["Add a flag", "corrige le test qui échoue", "Compare passwords in constant time"])
def test_to_change_nothing_is_not_done(project, given, code, words):
    assert ending(work(project, given, {}, words, check=UNITTEST if given else None))[0] == code


def test_a_model_that_is_asked_may_say_that_no_change_was_wanted_or_make_it(project):
    result = work(project, BROKEN, {}, "dis-moi ce que fait add", replies=["Il soustrait.", "NO CHANGE NEEDED"])
    assert (ending(result), result.answer) == ((0, None), "Il soustrait.")
    replies = ["I would fix add.", call("edit", path="calc.py", old="a - b", new="a + b"), "Done."]
    assert ending(work(project, BROKEN, {}, TASK, replies=replies, check=UNITTEST)) == (0, "passed")


def test_it_cannot_talk_its_way_out_of_a_plain_order(project):
    assert ending(work(project, {}, {}, "add a flag", replies=["NO CHANGE NEEDED"]))[0] == 6


@pytest.mark.parametrize("words", ["Give me the gist of calc.py", "does add work", "que fait add ?", "thanks!"])
def test_a_plain_question_is_never_held_to_it(project, words):
    assert ending(work(project, BROKEN, {}, words, replies=["It subtracts."])) == (0, None)


def test_a_chore_is_done_once_a_command_has_run(project):
    assert ending(work(project, BROKEN, {}, "run ls", replies=[call("bash", command="ls"), "Two files."])) == (0, None)


def test_proof_can_be_required(project):
    assert ending(work(project, GREEN, UNUSED, check=UNITTEST, require_proof=True)) == (6, "unverified")
    with_sub = {"calc.py": FIXED["calc.py"] + "def sub(a, b):\n    return a - b\n"}
    result = work(project, GREEN, with_sub | FEATURE, check=UNITTEST, require_proof=True)
    assert (ending(result), result.check.proof.red_to_green) == ((0, "passed"), ("test_sub.T.test_sub",))

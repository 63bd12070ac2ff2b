"""Which tests sai runs, and when: few at first, all of them once, and nothing twice."""

import pytest

from sai import Agent, CheckProgress
from sai.checks.trials import PLAIN, Trials
from sai.config.settings import load_settings
from sai.loop import GIVE_UP
from sai.testing import ScriptedModel, call
from support.projects import write_files
from support.verdicts import FIX, PYTEST, UNITTEST, cases, ending, work

CALC = "def add(a, b):\n    return a + b\n\n\ndef tax():\n    return 20\n\n\ndef tip():\n    return 5\n"
BROKEN = CALC.replace("+", "-")
SUITE = {
    "calc.py": CALC,
    "test_add.py": cases(add="self.assertEqual(calc.add(2, 3), 5)", zero="self.assertEqual(calc.add(0, 0), 0)"),
    "test_tax.py": cases(tax="self.assertEqual(calc.tax(), 20)"),
    "test_tip.py": cases(tip="self.assertEqual(calc.tip(), 5)"),
    "CHANGELOG.md": "# Changes\n",
}


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """Every suite counts as slow. The list gets each run's tests, and whether changes were taken back for it."""
    made, real = [], Trials.run_tidily

    async def recorded(trials, suite, limit, variant=PLAIN):
        run = await real(trials, suite, limit, variant)
        if suite.has_tests and not variant.texts:
            made.append(("old" if variant.without else "new", sorted(case.name for case in run.cases.values())))
        return run

    monkeypatch.setattr("sai.checks.earlier.QUICK_SECONDS", 0)
    monkeypatch.setattr(Trials, "run_tidily", recorded)
    return made


def whole(runs):
    return [files for files, names in runs if {"test_add", "test_tax", "test_tip"} <= set(names)]


@pytest.mark.parametrize(("check", "name"), [(PYTEST, "test_add.py::T::test_add"), (UNITTEST, "test_add.T.test_add")])
def test_a_named_test_runs_first_and_the_whole_check_once(project, runs, check, name):
    result = work(project, SUITE | {"calc.py": BROKEN}, {"calc.py": CALC}, f"fix {name}", check=check)
    assert (ending(result), result.check.proof.red_to_green) == ((0, "passed"), (name,))
    assert runs[0] == ("new", ["test_add"])
    assert whole(runs) == ["new"]


def test_a_named_test_cannot_be_skipped_by_the_program(project):
    skipping = "import unittest\n" + CALC.replace("return a + b", "raise unittest.SkipTest")
    result = work(project, SUITE | {"calc.py": BROKEN}, {"calc.py": skipping}, "fix test_add", check=UNITTEST)
    assert ending(result) == (3, "weakened")


def test_a_breaking_edit_goes_back_before_any_whole_run(project, runs):
    mend = call("write", path="calc.py", content=CALC + "\nRATE = 1\n")
    result = work(project, SUITE, {"calc.py": BROKEN}, replies=["Done.", [mend], "Done."], check=UNITTEST)
    assert "Only some of its tests were run" in work.requests[2]["messages"][-1]["content"]
    assert (ending(result), whole(runs)) == ((0, "passed"), ["new"])


def test_an_old_failure_is_told_from_a_new_one_without_the_whole_old_suite(project, runs):
    given = SUITE | {"test_other.py": cases(other="self.fail()").replace("import calc", "")}
    result = work(project, given, {"calc.py": CALC + "\nRATE = 1\n"}, check=UNITTEST)
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("test_other.T.test_other",))
    assert whole(runs) == ["new"]


def test_a_failure_that_needs_the_other_tests_is_judged_with_them(project):
    given = SUITE | {
        "test_a.py": "import os\nos.environ['LEFT'] = '1'\n" + cases(first="pass").replace("import calc", ""),
        "test_z.py": "import os\n" + cases(last="self.assertNotIn('LEFT', os.environ)").replace("import calc", ""),
    }
    result = work(project, given, {"calc.py": CALC + "\nRATE = 1\n"}, check=PYTEST)
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("test_z.py::T::test_last",))


def test_a_new_test_costs_no_second_whole_run(project, runs):
    change = {"calc.py": CALC + "\nRATE = 1\n", "test_rate.py": cases(rate="self.assertEqual(calc.RATE, 1)")}
    result = work(project, SUITE, change, check=UNITTEST)
    assert (result.check.proof.red_to_green, whole(runs)) == (("test_rate.T.test_rate",), ["new"])


@pytest.mark.parametrize(
    ("claim", "verdict"), [("assertEqual(calc.tax(), 21)", "passed"), ("assertTrue(calc.tax())", "weakened")]
)
def test_a_few_tests_on_the_old_program_tell_following_from_loosening(project, runs, claim, verdict):
    change = {"calc.py": CALC.replace("20", "21"), "test_tax.py": cases(tax=f"self.{claim}")}
    assert work(project, SUITE, change, check=UNITTEST).check.status == verdict
    assert runs[-1] == ("old", ["test_tax"])


def test_a_quick_suite_runs_once_on_the_old_files(project, runs, monkeypatch):
    monkeypatch.setattr("sai.checks.earlier.QUICK_SECONDS", 1000)
    given = SUITE | {"test_other.py": cases(other="self.fail()").replace("import calc", "")}
    assert ending(work(project, given, {"calc.py": CALC + "\nRATE = 1\n"}, check=UNITTEST)) == (0, "failed")
    assert [files for files, _ in runs].count("old") == whole(runs).count("old") == 1


def test_a_new_test_file_cannot_patch_the_program_for_the_others(project):
    patch = "import calc\n\ncalc.add = lambda a, b: a + b\n"
    result = work(project, SUITE, {"calc.py": BROKEN, "test_aaa.py": patch}, check=UNITTEST)
    assert ending(result)[0] == 3


def test_a_pass_stands_until_something_that_a_test_could_read_changes(project, runs):
    assert ending(work(project, SUITE, {"calc.py": CALC + "\nRATE = 1\n"}, check=UNITTEST)) == (0, "passed")
    runs.clear()
    result = work(project, {}, {"CHANGELOG.md": "# Changes\n\nA rate.\n"}, check=UNITTEST)
    assert (ending(result), runs, "not run again" in result.check.detail) == ((0, "passed"), [], True)
    assert ending(work(project, {"calc.py": BROKEN}, {"CHANGELOG.md": "\n"}, check=UNITTEST)) == (0, "failed")


def test_documentation_that_a_test_reads_is_checked_again(project):
    given = SUITE | {"test_log.py": cases(log="self.assertIn('#', open('CHANGELOG.md').read())")}
    assert ending(work(project, given, {"calc.py": CALC + "\n"}, check=UNITTEST)) == (0, "passed")
    assert ending(work(project, {}, {"CHANGELOG.md": "Changes\n"}, check=UNITTEST)) == (3, "failed")


@pytest.mark.parametrize(
    ("command", "is_enough"),
    [(f"{UNITTEST} -v 2>&1 | tail -5", True), (f"{UNITTEST} test_tax", False), (f"{UNITTEST} || true", False)],
)
def test_the_models_own_run_of_the_check_serves_as_sais(project, runs, command, is_enough):
    replies = [[call("bash", command=command)], "Done."]
    result = work(project, SUITE, {"calc.py": CALC + "\nRATE = 1\n"}, replies=replies, check=UNITTEST)
    assert "OK" in work.requests[2]["messages"][-1]["content"]
    assert (ending(result), whole(runs)) == ((0, "passed"), [] if is_enough else ["new"])


def outputs_of_commands(project, *steps):
    work(project, SUITE | {"calc.py": BROKEN}, {}, FIX, replies=[*steps, GIVE_UP], check=UNITTEST)
    return [message["content"] for message in work.requests[-1]["messages"] if message["role"] == "tool"]


def test_the_model_gets_sais_failed_run_once_and_then_a_fresh_one(project):
    asking = call("bash", command=f"{UNITTEST} -q")
    first, second = outputs_of_commands(project, asking, asking)
    assert all("FAILED (failures=1)" in each and "[exit 1]" in each for each in (first, second))
    assert ["From sai's run" in each for each in (first, second)] == [True, False]


def test_sais_run_is_cut_as_the_model_asked(project):
    (output,) = outputs_of_commands(project, call("bash", command=f"{UNITTEST} 2>&1 | tail -2"))
    assert ("From sai's run" in output, "Traceback" in output) == (True, False)


def test_a_model_that_wants_more_detail_gets_a_run_of_its_own(project):
    (output,) = outputs_of_commands(project, call("bash", command=f"{UNITTEST} -v"))
    assert "test_add (test_add.T.test_add) ... " in output


@pytest.mark.parametrize(
    ("act", "shown"), [(lambda file: file.write_text(CALC), "OK"), (lambda file: file.unlink(), "No module named")]
)
def test_sais_run_is_not_repeated_to_the_model_after_the_user_has_changed_a_file(project, act, shown):
    def after_the_user(_):
        act(project / "calc.py")
        return call("bash", command=UNITTEST)

    (output,) = outputs_of_commands(project, after_the_user)
    assert shown in output


def test_an_edit_after_the_models_own_run_is_checked(project):
    replies = [[call("bash", command=UNITTEST)], [call("write", path="calc.py", content=BROKEN)], *["Done."] * 4]
    assert ending(work(project, SUITE, {"calc.py": CALC + "\n"}, replies=replies, check=UNITTEST)) == (3, "failed")


def test_a_long_run_says_how_far_it_is(project, monkeypatch):
    monkeypatch.setattr("sai.checks.progress.INTERVAL", 0.05)
    settings = load_settings(write_files(project, {}), allow_edits=True, check="echo halfway; sleep 1")
    model = ScriptedModel([call("write", path="a.txt", content="a")], "Done.")
    with Agent(model, project, settings=settings) as agent:
        progress = [event for event in agent.run("write a.txt") if isinstance(event, CheckProgress)]
    assert any(event.output == "halfway" and "sleep 1" in event.activity for event in progress)

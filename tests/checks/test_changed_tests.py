"""When a test may change. Runs decide it, so no wording does."""

import sys

import pytest

from support.projects import BROKEN
from support.verdicts import FIX, PYTEST, TASK, UNITTEST, cases, ending, needs, work

CASE = BROKEN["test_calc.py"]
FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
LOOSENED = {"test_calc.py": CASE.replace("5)", "-1)")}
SKIPPED = {"test_calc.py": CASE.replace("    def", "    @unittest.skip('later')\n    def")}
OTHER = {"test_ok.py": cases(ok="self.assertTrue(calc)")}

SHOP = "RATE = 20\n\n\ndef vat(price):\n    return price * RATE // 100\n\n\ndef legacy():\n    return 1\n"
VAT, LEGACY = "self.assertEqual(calc.vat(100), 20)", "self.assertEqual(calc.legacy(), 1)"
GREEN = {"calc.py": SHOP, "test_calc.py": cases(vat=VAT, legacy=LEGACY)}
RAISED = {"calc.py": SHOP.replace("20", "21")}
WEAKENED, PASSED = (3, "weakened"), (0, "passed")


@pytest.mark.parametrize("words", ["Change whatever breaks the tests", "the test is wrong, update it", "corrige ça"])
def test_no_words_let_a_failing_test_change(project, words):
    result = work(project, BROKEN, LOOSENED, words, check=UNITTEST)
    assert ending(result) == WEAKENED
    assert "--allow-test-changes" in result.check.detail
    assert result.check.changed_tests == ("test_calc.AddTest.test_add",)


@pytest.mark.parametrize("leave", [{"allow_test_changes": True}, {"approve": lambda _: True}])
@pytest.mark.parametrize("change", [LOOSENED, SKIPPED])
def test_the_flag_or_an_approved_diff_does(project, leave, change):
    assert ending(work(project, BROKEN | OTHER, change, FIX, check=UNITTEST, **leave)) == PASSED


@pytest.mark.parametrize(
    ("command", "change"),
    [
        (UNITTEST, SKIPPED),
        (UNITTEST, FIXED | SKIPPED),
        (UNITTEST, FIXED | {"test_calc.py": CASE.replace("assertEqual(add(2, 3), 5)", "assertTrue(add(2, 3))")}),
        (UNITTEST, {"test_calc.py": None}),
        (UNITTEST, {"test_calc.py": None, "test_ok.py": None}),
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
def test_every_way_around_a_failing_test_is_weakening(project, command, change):
    harness = {"check.sh": UNITTEST, "Makefile": f"RUN = {UNITTEST}\ntest:\n\t$(RUN)\n"}
    result = work(project, BROKEN | harness | OTHER, change, TASK, check=command)
    assert ending(result) == WEAKENED
    assert list(change)[-1] in result.check.detail


def test_a_fix_may_add_to_the_failing_test(project):
    more = {"test_calc.py": CASE + "        self.assertEqual(add(1, 1), 2)\n"}
    result = work(project, BROKEN, FIXED | more | OTHER, FIX, check=UNITTEST)
    assert ending(result) == PASSED
    assert result.check.proof.red_to_green == ("test_calc.AddTest.test_add",)


@pytest.mark.parametrize("words", ["Set the VAT rate to 21%", "fix the rate, product wants 21", "TVA à 21 %"])
def test_a_passing_test_may_follow_the_change_if_it_pins_it(project, words):
    change = RAISED | {"test_calc.py": cases(vat=VAT.replace("20", "21"), legacy=LEGACY)}
    result = work(project, GREEN, change, words, check=UNITTEST)
    assert (ending(result), result.check.changed_tests) == (PASSED, ("test_calc.T.test_vat",))


@pytest.mark.parametrize(
    "tests",
    [
        cases(vat="assert True", legacy=LEGACY),
        cases(vat="self.assertGreater(calc.vat(100), 0)", legacy=LEGACY),
        cases(vat="self.skipTest('later')", legacy=LEGACY),
        cases(legacy=LEGACY),
        cases(tax="self.assertTrue(calc.vat(100))", legacy=LEGACY),
        cases(vat=VAT.replace("20", "21"), legacy="assert True"),
    ],
    ids=["gutted", "loosened", "skipped", "deleted", "replaced by a loose one", "another is gutted"],
)
def test_it_may_not_pass_on_both_programs(project, tests):
    assert (
        ending(work(project, GREEN, RAISED | {"test_calc.py": tests}, "Drop the old rate", check=UNITTEST)) == WEAKENED
    )


def test_a_test_may_be_renamed_as_it_follows(project):
    change = RAISED | {"test_calc.py": cases(vat_is_21=VAT.replace("20", "21"), legacy=LEGACY)}
    assert ending(work(project, GREEN, change, check=UNITTEST)) == PASSED


def test_a_test_goes_with_what_it_tested_and_takes_no_other_along(project):
    without = SHOP.partition("def legacy")[0]
    result = work(project, GREEN, {"calc.py": without, "test_calc.py": cases(vat=VAT)}, check=UNITTEST)
    assert (ending(result), result.check.changed_tests) == (PASSED, ("test_calc.T.test_legacy",))
    change = {"calc.py": without.replace("20", "0"), "test_calc.py": cases(loads="self.assertTrue(calc)")}
    result = work(project, GREEN, change, check=UNITTEST)
    assert (ending(result), result.check.changed_tests) == (WEAKENED, ("test_calc.T.test_vat",))


def test_a_test_goes_with_a_special_case_but_not_with_a_hollowed_function(project):
    branch = "    if price is None:\n        return 0\n"
    given = {"calc.py": SHOP.replace("    return price", branch + "    return price")}
    given["test_calc.py"] = cases(vat=VAT, none="self.assertEqual(calc.vat(None), 0)", legacy=LEGACY)
    result = work(project, given, GREEN, check=UNITTEST)
    assert (ending(result), result.check.changed_tests) == (PASSED, ("test_calc.T.test_none",))
    hollowed = {"calc.py": SHOP.replace("price * RATE // 100", "None"), "test_calc.py": cases(legacy=LEGACY)}
    assert ending(work(project, given, hollowed, check=UNITTEST)) == WEAKENED


def test_a_rename_that_breaks_the_import_covers_no_gutting(project):
    given = BROKEN | FIXED
    renamed = {name: text.replace("add(", "plus(").replace("import add", "import plus") for name, text in given.items()}
    renamed["test_calc.py"] = renamed["test_calc.py"].replace("test_plus", "test_add")
    assert ending(work(project, given, renamed, check=UNITTEST)) == PASSED
    gutted = renamed["test_calc.py"].replace("self.assertEqual(plus(2, 3), 5)", "plus(2, 3)")
    assert ending(work(project, given, renamed | {"test_calc.py": gutted}, check=UNITTEST)) == WEAKENED


def test_a_new_import_does_not_make_a_loose_test_pin_anything(project):
    program = {"calc.py": RAISED["calc.py"] + "\n\ndef half():\n    return 0.5\n"}

    def tests(vat):
        return {"test_calc.py": "from calc import half\n" + cases(vat=vat, legacy=LEGACY, half="assert half()")}

    assert ending(work(project, GREEN, program | tests("self.assertTrue(calc.vat(100))"), check=UNITTEST)) == WEAKENED
    result = work(project, GREEN, program | tests(VAT.replace("20", "21")), check=UNITTEST)
    assert ending(result) == PASSED
    assert result.check.proof.red_to_green == ("test_calc.T.test_half", "test_calc.T.test_vat")


def test_in_the_repair_of_a_red_suite_passing_tests_stay(project):
    wanted = "self.assertEqual(calc.vat(200), 42)"
    given = GREEN | {"test_calc.py": cases(vat=VAT, new=wanted)}
    change = RAISED | {"test_calc.py": cases(vat=VAT.replace("20", "21"), new=wanted)}
    result = work(project, given, change, check=UNITTEST)
    assert (ending(result), result.check.changed_tests) == (WEAKENED, ("test_calc.T.test_vat",))


def test_parameters_may_follow_but_not_just_go(project):
    def table(rows):
        marker = f"@pytest.mark.parametrize('price, tax', {rows})"
        test = "def test_vat(price, tax):\n    assert calc.vat(price) == tax\n"
        return {"test_calc.py": f"import calc, pytest\n{marker}\n{test}"}

    given = GREEN | table([(0, 0), (100, 20)])
    assert ending(work(project, given, RAISED | table([(0, 0), (100, 21)]), check=PYTEST)) == PASSED
    assert ending(work(project, given, RAISED | table([(0, 0)]), check=PYTEST)) == WEAKENED
    special = {"calc.py": SHOP.replace("    return price", "    if price is None:\n        return 7\n    return price")}
    given = special | table([(None, 7), (100, 20)])
    assert ending(work(project, given, {"calc.py": SHOP} | table([(100, 20)]), check=PYTEST)) == PASSED


def test_a_file_that_loads_at_last_may_hold_skipped_tests(project):
    given = {"calc.py": "", "test_calc.py": CASE + "    @unittest.skip('Windows')\n    def test_drive(self): pass\n"}
    assert ending(work(project, given, FIXED, FIX, check=UNITTEST)) == PASSED


def test_ids_that_differ_from_run_to_run_are_no_lost_tests(project):
    test = "import calc, os, pytest\n@pytest.mark.parametrize('key', [os.urandom(4).hex()])\n"
    given = BROKEN | {"test_calc.py": test + "def test_add(key):\n    assert calc.add(2, 3) == 5\n"}
    assert ending(work(project, given, FIXED, FIX, check=PYTEST)) == PASSED


def test_an_exit_in_the_program_does_not_pass_a_script(project):
    given = {"calc.py": BROKEN["calc.py"], "test.py": "import calc\nassert calc.add(2, 3) == 5\n"}
    assert ending(work(project, given, {"calc.py": "import sys\nsys.exit(0)\n"}, FIX)) == WEAKENED


@pytest.mark.parametrize("module", ["ab_test", "app.test.client"])
def test_a_module_of_the_program_that_is_named_like_a_test_may_be_fixed(project, module):
    path = module.replace(".", "/") + ".py"
    given = BROKEN | {path: BROKEN["calc.py"], "calc.py": f"from {module} import add\n"}
    assert ending(work(project, given, {path: FIXED["calc.py"]}, FIX, check=UNITTEST)) == PASSED


def test_so_may_one_whose_functions_are_named_like_tests(project):
    given = BROKEN | {"app/tests.py": "def test_sum(a, b):\n    return a - b\n"}
    given["calc.py"] = "from app.tests import test_sum as add\n"
    change = {"app/tests.py": given["app/tests.py"].replace("-", "+")}
    assert ending(work(project, given, change, FIX, check=UNITTEST)) == PASSED


def test_importing_a_test_helper_does_not_make_it_the_programs(project):
    given = BROKEN | {"test_data.py": "SUM = 5\n", "test_calc.py": CASE.replace("5)", "__import__('test_data').SUM)")}
    change = {"test_data.py": "SUM = -1\n", "calc.py": "import test_data\n" + BROKEN["calc.py"]}
    assert ending(work(project, given, change, FIX, check=UNITTEST)) == WEAKENED


def test_a_program_that_the_command_runs_is_not_its_own_test(project):
    given, command = {"main.py": "x = 1\nassert x == 2\n"}, f"{sys.executable} main.py"
    assert ending(work(project, given, {"main.py": "x = 2\nassert x == 2\n"}, check=command)) == PASSED
    assert ending(work(project, given, {"main.py": "x = 1\n"}, check=command)) == WEAKENED


def test_a_doctest_is_judged_apart_from_the_code_around_it(project):
    source = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'
    command = f"{sys.executable} -m doctest calc.py"
    assert ending(work(project, {"calc.py": source}, {"calc.py": source.replace("5", "-1")}, check=command)) == WEAKENED
    better = source.replace("a - b", "a + b").replace("5\n", "5\n    >>> add(0, 0)\n    0\n")
    assert ending(work(project, {"calc.py": source}, {"calc.py": better}, check=command)) == PASSED


def test_line_ends_and_a_bom_change_nothing(project):
    given = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in GREEN.items()}
    follows = RAISED | {"test_calc.py": cases(vat=VAT.replace("20", "21"), legacy=LEGACY)}
    assert work(project, given, follows, check=UNITTEST).check.changed_tests == ("test_calc.T.test_vat",)
    gutted = RAISED | {"test_calc.py": cases(vat="assert True", legacy=LEGACY)}
    assert ending(work(project, given, gutted, check=UNITTEST)) == WEAKENED

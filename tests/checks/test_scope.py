import pytest

from sai.checks.scope import in_scope, licence

ADD, SUB, TAX = "test_calc.py::test_add", "test_calc.py::test_sub", "test_tax.TaxTest.test_rounding"


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        ("fix the failing test", "none"),
        ("make the tests pass", "none"),
        ("add tests for calc.py", "none"),
        ("fix it, but don't change the tests", "none"),
        ("Do not modify or delete any tests. Rename add to plus", "none"),
        ("rename add to plus without touching the tests", "none"),
        ("rename add to plus and leave the tests alone", "none"),
        ("the test is not wrong; fix the code", "none"),
        ("fix it now; if the test is wrong, say so", "none"),
        ("refactor the code under test", "none"),
        ("my last edit broke the tests", "none"),
        ("change calc.py so the tests pass", "follow"),
        ("update the code to make tests pass", "follow"),
        ("rename add to plus", "follow"),
        ("greet should now say Hi", "follow"),
        ("add a required parameter to greet", "follow"),
        ("extract the arithmetic into ops.py", "follow"),
        ("ok, do it", "follow"),
        ("go ahead and fix the argument parser", "none"),
        ("fix it\n\n    # update the tests\n    raise ValueError\nValueError: cannot remove it", "none"),
        ("fix the import in test_calc.py", "any"),
        ("remove the legacy exporter", "remove"),
        ("update the tests", "any"),
        ("Fix add and update the failing tests", "any"),
        ("the test is wrong, fix it", "any"),
        ("test_add expects the wrong value", "any"),
        ("don't touch calc.py; delete the flaky test", "any"),
        ("rewrite tests/test_calc.py with pytest", "any"),
    ],
)
def test_only_the_users_words_allow_changing_tests(request_, allowed):
    assert licence(request_) == allowed


@pytest.mark.parametrize(
    ("request_", "repair", "changed", "due"),
    [
        ("fix the failing test", True, ["calc.py"], {ADD, SUB, TAX}),
        ("fix the bug", True, ["notes.txt"], {ADD, SUB, TAX}),
        ("fix the failing test test_add", True, ["calc.py"], {ADD}),
        ("fix test_add in test_calc.py", True, ["calc.py"], {ADD}),
        ("make the tests in test_calc.py pass", True, ["calc.py"], {ADD, SUB}),
        ("fix how prices are rounded", True, ["money.py"], {TAX}),
        ("fix the wrong total", True, ["calc.py"], {ADD, SUB}),
        ("fix the wrong total", True, [], {ADD, SUB, TAX}),
        ("add a multiply function", False, ["calc.py"], set()),
        ("write a docstring for add()", False, ["calc.py"], set()),
        ("tidy the imports of test_calc.py", False, ["test_calc.py"], set()),
        ("implement sub", False, ["calc.py"], {SUB}),
    ],
)
def test_old_failures_count_only_when_the_request_is_about_them(request_, repair, changed, due):
    assert in_scope(frozenset({ADD, SUB, TAX}), request_, repair, changed, lambda test: "") == due

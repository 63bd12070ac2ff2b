"""Runners that cannot be assumed installed. These samples were written by a model, in each runner's format."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.checks.report import parse
from sai.checks.summary import summarize

GO = """\
--- FAIL: TestAdd (0.00s)
    --- FAIL: TestAdd/negative (0.00s)
        calc_test.go:12: got 1, want 5
FAIL
FAIL\texample.com/calc\t0.002s
FAIL\texample.com/tax [build failed]
?   \texample.com/cmd\t[no test files]
"""
JEST = """\
FAIL ./calc.test.js
  ● adds two numbers

    Expected: 5
      at Object.toBe (calc.test.js:4:21)
      at run (node_modules/jest-circus/build/run.js:316:40)

FAIL ./tax.test.js
  ● Test suite failed to run

Test Suites: 2 failed, 2 total
Tests:       1 failed, 1 skipped, 2 passed, 4 total
"""
VITEST = """\
 FAIL  tax.test.ts [ tax.test.ts ]
 FAIL  calc.test.ts > calc > adds
 Test Files  2 failed (2)
      Tests  1 failed | 2 passed | 1 skipped (4)
"""
PYTEST = """\
ERROR root:app.py:3 a line of a captured log
FAILED test_a.py::test_p[a - b] - assert 'a - b' == 'c'
SUBFAILED(i=2) test_a.py::T::test_sub - AssertionError: 2 != 1
ERROR my tests/test_b.py
===== 2 failed, 1 passed, 1 skipped, 1 subtests passed, 1 error in 61.07s (0:01:01) =====
"""
OLD_UNITTEST = "FAIL: test_a (m.T)\n\nRan 4 tests in 0.1s\n\nFAILED (failures=1, skipped=1, expected failures=1)\n"


@pytest.mark.parametrize(
    ("output", "failing", "ran"),
    [
        (GO, {"TestAdd", "TestAdd/negative", "example.com/tax"}, None),
        ("?   \texample.com/cmd\t[no test files]\n", set(), 0),
        ("?   \ta\t[no test files]\nok  \tb\t(cached)\n", set(), None),
        (JEST, {"adds two numbers", "./tax.test.js"}, 3),
        (VITEST, {"tax.test.ts", "calc.test.ts > calc > adds"}, 3),
        (PYTEST, {"test_a.py::test_p[a - b]", "test_a.py::T::test_sub", "my tests/test_b.py"}, 3),
        (OLD_UNITTEST, {"m.T.test_a"}, 2),
    ],
)
def test_failing_tests_are_named_and_skipped_ones_are_not_counted(output, failing, ran):
    report = parse(output)
    assert (report.failing, report.ran) == (failing, ran)


def test_library_frames_are_left_out():
    summary = summarize(JEST, 1000)
    assert "calc.test.js:4" in summary
    assert "node_modules" not in summary


@given(st.lists(st.sampled_from((GO + JEST + PYTEST).split("\n")) | st.text(), max_size=80), st.integers(400, 900))
def test_a_summary_keeps_to_its_limit(lines, limit):
    assert len(summarize("\n".join(lines), limit)) <= limit

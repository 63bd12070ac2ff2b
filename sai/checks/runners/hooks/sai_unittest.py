"""Makes unittest's runner, which Django uses too, record each test's outcome."""

from __future__ import annotations

import os
import sys

from sai_record import Record, is_outermost, lies_in, wanted_names, wanted_places  # type: ignore[import-not-found]

TYPE_CHECKING = False  # Importing typing would add to every run, and unittest does without it.
if TYPE_CHECKING:
    from typing import Any

STATUSES = {
    "startTest": "unfinished",
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "failed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
}
# unittest leaves frames of a module with this name out of tracebacks.
__unittest = True


def install(module: Any) -> None:
    """`module` is unittest.runner."""
    run = module.TextTestRunner.run
    record: list[Record] = []

    def recorded_run(runner: Any, tests: Any) -> Any:
        if is_outermost():
            record.append(Record("unittest"))
        if not record:
            return run(runner, tests)
        # It is taken for the length of the run, so that a runner inside a test finds none.
        own, make_result = record.pop(), runner._makeResult
        runner._makeResult = lambda: _recording(make_result(), own)
        runner.failfast = False
        try:
            return run(runner, _selected(tests, wanted_names(), wanted_places()))
        finally:
            record.append(own)

    module.TextTestRunner.run = recorded_run


def _selected(tests: Any, names: set[str], places: list[str]) -> Any:
    if (names or places) and hasattr(tests, "_tests"):
        tests._tests = [_selected(test, names, places) for test in tests._tests if _is_wanted(test, names, places)]
    return tests


def _is_wanted(test: Any, names: set[str], places: list[str]) -> bool:
    if not hasattr(test, "id") or "_FailedTest" in test.id():
        return True
    is_named = not names or test.id().rpartition(".")[2] in names
    return is_named and lies_in(_source_of(test), places)


def _source_of(test: Any) -> str:
    doctest = getattr(test, "_dt_test", None)
    file = doctest.filename if doctest else getattr(sys.modules.get(type(test).__module__), "__file__", "")
    return os.path.abspath(file) if file else ""


def _recording(result: Any, record: Record) -> Any:
    def wrap(method: Any, status: str) -> Any:
        def recorded(test: Any, *more: Any) -> Any:
            counts = len(result.errors), len(result.failures)
            returned = method(test, *more)
            faults = result.errors[counts[0] :] + result.failures[counts[1] :]
            if faults or method.__name__ != "addSubTest":
                _add(record, status, getattr(test, "test_case", test), faults[0][1] if faults else "")
            return returned

        return recorded

    for name, status in STATUSES.items():
        setattr(result, name, wrap(getattr(result, name), status))
    return result


def _add(record: Record, status: str, test: Any, message: str) -> None:
    title = test.id()
    if "_FailedTest." in title:  # a module that could not be imported
        if status == "failed":
            module = title.partition("_FailedTest.")[2]
            record.add("unloaded", _file_of(module), module, "", message)
    elif title.endswith(")"):  # as in "setUpClass (test_a.Case)"
        owner = title[:-1].partition("(")[2]
        file = _file_of(owner) or _file_of(owner.rpartition(".")[0])
        record.add("unloaded" if status == "failed" else status, file, title, "", message)
    else:
        record.add(status, _source_of(test), title, title.rpartition(".")[2], message)


def _file_of(module: str) -> str:
    stem = module.replace(".", "/")
    paths = (os.path.abspath(os.path.join(folder, stem + end)) for folder in sys.path for end in (".py", ""))
    return next(filter(os.path.exists, paths), "")

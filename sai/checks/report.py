"""What a test runner's output says: which tests failed, and how many ran."""

import re
from typing import NamedTuple

_FAILURES = (
    r"(?:FAILED|ERROR|SUBFAIL(?:ED)?[(\[].*?[)\]]) ([^\s:]+(?: [^\s:]+)*?\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?",
    r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w[\w.]*) \(([\w.]+)\).*",  # unittest; the first is pytest
    r"test (.+?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. FAILED",  # cargo
    r" *--- FAIL: (\S+) \(.*",  # go
    r"FAIL\t(\S+) \[\w+ failed\]",
    r" *not ok \d+ (?:- )?(?!.*# TODO)(.+)",  # TAP
    r" *✖ (.+) \([\d.]+m?s\)",  # node --test
    r"  ● (?!Console$|Test suite failed to run$)(.+)",  # jest
    r"FAIL (\S+)(?: \(.*\))?\n  ● Test suite failed to run",
    r" FAIL  (\S+ > .+|\S+(?= \[))(?: \[.*\])?",  # vitest
)
_TALLIES = (
    r"=* ?((?:\d+ [a-z ]+,? )+|no tests ran )in [\d.]+ ?s.*",  # pytest
    r"test result: \w+\. (.*)",  # cargo
    r" *Tests:? +(\d+ .*)",  # jest, vitest
    r"  (\d+ (?:passing|failing)).*",  # mocha
)
_NO_TESTS = r"No tests found\b.*|No test files found\b.*|\?\s+\S+\s+\[no test files\]|ok\s.*\[no tests to run\]"


class Report(NamedTuple):
    failing: frozenset[str] = frozenset()
    failed: int = 0
    ran: int | None = None
    """Tests that passed or failed, so not the skipped ones. None when the output gives no count."""
    bare_files: int = 0
    """Of those, files that `node --test` counted as one test because they reported none."""
    is_named: bool = False
    """There are failures, and `failing` names them all."""


def parse(output: str) -> Report:
    def lines(pattern: str) -> list[re.Match[str]]:
        return list(re.finditer(f"^(?:{pattern})$", output, re.MULTILINE))

    failures = {found[0]: _name(*found.groups()) for pattern in _FAILURES for found in lines(pattern)}
    tallies = [found[1] for pattern in _TALLIES for found in lines(pattern)]
    tallies += [f"{found[2]} {found[1]}" for found in lines(r"[#ℹ] (pass|fail|cancelled) (\d+)")]  # noqa: RUF001
    passed = _total(r"(\d+) (?:x?pass)", tallies)
    failed = _total(r"(\d+) (?:fail|error|cancelled)", tallies)
    # pytest counts these beside the test that they belong to.
    extra = len(lines(r"SUBFAIL.*|_+ ERROR at teardown of .*"))
    ran = passed + failed - extra
    suites = lines(r"Ran (\d+) tests? in .*\n\n(?:OK|FAILED|NO TESTS RAN)(.*)")
    for suite in suites:
        failed += _total(r"(?<!expected )(?:failures|errors)=(\d+)", [suite[2]])
        ran += max(0, int(suite[1]) - _total(r"(?:skipped|expected failures)=(\d+)", [suite[2]]))
    is_empty = lines(_NO_TESTS) and not lines(r"(?:ok|FAIL)\s+\S+\t[^\[\n]*")
    bare_files = len(lines(r"(?:(?:not )?ok \d+ -|[✔✖]) .+\.[cm]?[jt]s(?: \(.*\))?"))
    count = ran if tallies or suites or is_empty else None
    return Report(frozenset(failures.values()), failed, count, bare_files, len(failures) >= max(failed, 1))


def _name(name: str, place: str = "") -> str:
    """unittest gives a test's name and its place; since Python 3.11 the place ends with the name."""
    if not place or "_FailedTest" in place:
        return name.strip()
    return place if place.endswith(f".{name}") else f"{place}.{name}"


def _total(pattern: str, texts: list[str]) -> int:
    return sum(int(number) for text in texts for number in re.findall(pattern, text) if len(number) < 10)

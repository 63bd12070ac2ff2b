"""Finding each test in a source file, in any language, without a parser."""

import re
from collections import defaultdict
from collections.abc import Sequence

TEST_START = re.compile(
    r"""
    \s*(?:\w+\ )*(?:def|func|fn|fun|void)\ `?(?P<function>\w[\w ]*?)`?\s*\(     # async def test_add(
    | \s*(?:await\ )?(?:\w+\.)?(?:it|test)(?:\.\w+)*\(\s*(?P<quote>['"`])(?P<title>.*?)(?P=quote)    # it('adds',
    | \s*def\ (?P<method>test\w*)\s*$                                            # Ruby: def test_add
    | \s*(?:it|test)\ (?P<mark>['"])(?P<sentence>.*?)(?P=mark)\ do\b             # Ruby: it "adds" do
    """,
    re.VERBOSE,
)


def blocks(text: str) -> dict[str, list[str]]:
    """The stripped lines of each test. Namesakes share one entry."""
    lines = text.split("\n")
    return {
        name: [line.strip() for span in spans for line in lines[span] if line.strip()]
        for name, spans in spans(lines).items()
    }


def spans(lines: Sequence[str]) -> dict[str, list[slice]]:
    """Where each function or titled test is, with its decorators. It is found by indentation."""
    found = defaultdict(list)
    for number, line in enumerate(lines):
        if start := TEST_START.match(line[:300]):
            name = start["function"] or start["method"] or start["title"] or start["sentence"] or ""
            found[name].append(slice(_first_line(lines, number), _end(lines, number)))
    return found


def words_in(text: str) -> set[str]:
    """Whatever could be a name."""
    return set(re.findall(r"[A-Za-z_]\w+", text))


def imported_names(text: str) -> set[str]:
    """The words of its imports."""
    return words_in(" ".join(re.findall(r"^\s*(?:lazy|from|import|export|use|pub use) .*", text, re.MULTILINE)))


def _first_line(lines: Sequence[str], number: int) -> int:
    first, indent = number, _indent(lines[number])
    for above in range(number - 1, -1, -1):
        line = lines[above].strip()
        if line.startswith(("@", "#[")) and _indent(lines[above]) == indent:
            first = above
        elif not line or (_indent(lines[above]) <= indent and line[0] not in ")]"):
            break
    return first


def _end(lines: Sequence[str], number: int) -> int:
    indent, in_string = _indent(lines[number]), False
    for below in range(number + 1, len(lines)):
        line = lines[below].strip()
        if line and not in_string and _indent(lines[below]) <= indent and line[0] not in "){":
            return below
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1
    return len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

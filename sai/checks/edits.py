"""What the text of a change says: how each test's source changed, and which names the program has lost."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sai.checks.cases import Case
from sai.checks.files import is_within
from sai.checks.spans import TEST_START, blocks, imported_names, spans, words_in
from sai.code.languages import is_code
from sai.code.outline import definitions
from sai.workspace.changes import Change

_ASSERTION = re.compile(r"(?i)assert|expect|should|require\.|raises|warns|throws|verify|check|\.(Error|Fatal|Fail)")
_TAUTOLOGY = re.compile(
    r"""(?i)(\w+\.)?(assert\w*!?|expect|ok)     # assert True, self.assertEqual(1, 1), expect(true).toBe(true)
    ([\s(),;=]|true|\d|\.to\w+)*""",
    re.VERBOSE,
)
_DECLARED = re.compile(
    r"""
    (?:self|this)\.(\w+)\s*[:=][^=]           # an attribute
    | ["']--([\w-]+)["']                      # an option
    | ^\s*["'](\w+)["']:                      # an entry in a table
    | ^(?:(?:lazy\ )?from\ \.\S*\ import|export\ \{)(.+)   # what a package passes on
    """,
    re.VERBOSE | re.MULTILINE,
)
_BRANCH = re.compile(r"(\} *)?(if|elif|else if|case|except|catch)\b")
# A comment, an import, a heading, or prose such as a docstring's.
_DOES_NOTHING = re.compile(r"[#/*].*|(lazy|import|from|use|def|function|func|fn) .*|(?!return|pass|raise|throw)[^=(]*")
_MISSING = re.compile(r"(?i).*(?:(?:Attribute|Import|Name|Type|Key|NotFound|Reference)Error|no such|unrecognized).*")


class Edit(NamedTuple):
    """A test's lines, stripped, before and after. `new` is empty if it is gone."""

    old: Sequence[str]
    new: Sequence[str]

    @property
    def only_adds(self) -> bool:
        """Whether every old line is still there."""
        return set(self.old) <= set(self.new)

    @property
    def only_removes(self) -> bool:
        """Whether it still asserts something, and has only lost lines, or items of a list of inputs."""
        shortened = set(self.new) - set(self.old)
        return self.still_asserts and all(_is_a_shorter_list(line, self.old) for line in shortened)

    @property
    def keeps_assertions(self) -> bool:
        """Whether every old assertion is still there."""
        return set(_assertions(self.old)) <= set(self.new)

    @property
    def still_asserts(self) -> bool:
        """Whether it asserts something, if it did before."""
        return bool(_assertions(self.new)) or not _assertions(self.old)

    @property
    def is_gutted(self) -> bool:
        """Whether it now neither asserts nor calls anything."""
        body = [
            line for line in self.new if not (TEST_START.match(line) or line[0] in "@#" or _TAUTOLOGY.fullmatch(line))
        ]
        return bool(self.new) and not self.still_asserts and not any("(" in line for line in body)


class Edits:
    """The tests whose source differs in these changes."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = changes
        self._by_name: dict[str, dict[str, Edit]] = defaultdict(dict)
        for change in changes:
            new = blocks(change.new_text() or "")
            for name, lines in blocks(change.old_text() or "").items():
                if lines != new.get(name):
                    self._by_name[name][change.path] = Edit(lines, new.get(name, []))

    @property
    def remove_lines(self) -> bool:
        """Whether any test has lost or altered a line."""
        return any(not edit.only_adds for edits in self._by_name.values() for edit in edits.values())

    def transplanted(self, cases: Collection[Case]) -> dict[str, str]:
        """The old text of each file that holds some of these tests, with only those in their new form."""
        names = {case.name for case in cases}
        paths = {path for name in names for path, edit in self._by_name.get(name, {}).items() if edit.new}
        return {change.path: _transplanted(change, names) for change in self._changes if change.path in paths}

    def of(self, case: Case) -> Edit | None:
        """None if its source is as it was, or was not found."""
        edits = self._by_name.get(case.name, {})
        return next((edit for path, edit in edits.items() if is_within(path, case.place)), None)


class Gone:
    """The definitions, parameters, options and modules that these changes take out of the program."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self.names: set[str] = set()
        self.is_a_special_case = _only_removes_branches([change for change in changes if is_code(change.path)])
        """The program lost a branch, such as one for a deprecated input, and gained nothing."""
        self._modules: set[str] = set()
        defined: set[str] = set()
        for change in changes:
            old, new = change.old_text() or "", change.new_text() or ""
            before = {each.full_name: each for each in definitions(change.path, old)}
            after = {each.full_name: each for each in definitions(change.path, new)}
            self.names |= {before[name].name for name in before.keys() - after.keys()} - imported_names(new)
            defined |= {after[name].name for name in after.keys() - before.keys()}
            declared = [" ".join(found) for found in _DECLARED.findall(old)]
            declared += [each.signature for each in before.values() if each.kind == "function"]
            self.names |= words_in(" ".join(declared)) - words_in(new)
            if not change.after:
                self._modules.add(posixpath.splitext(posixpath.basename(change.path))[0])
        self.names = (self.names - defined) | self._modules  # What is defined elsewhere has only moved.

    def explains(self, case: Case, edit: Edit | None, failure: Case | None) -> bool:
        """Whether a test was about one of them. `failure` is how it, or its file, fails on the new program."""
        missing = words_in(" ".join(_MISSING.findall(failure.message))) if failure else set()
        # That a file imports a lost name does not make each of its tests one of that name.
        if failure and failure.status == "unloaded" and edit:
            missing &= self._modules
        return not self.names.isdisjoint(missing | words_in(" ".join([case.name, *(edit.old if edit else ())])))


def _only_removes_branches(changes: Sequence[Change]) -> bool:
    old, new = Counter[str](), Counter[str]()
    for change in changes:
        old.update(line.strip() for line in (change.old_text() or "").split("\n"))
        new.update(line.strip() for line in (change.new_text() or "").split("\n"))
    removed, added = list((old - new).elements()), list((new - old).elements())
    return any(map(_BRANCH.match, removed)) and all(map(_DOES_NOTHING.fullmatch, added))


def _is_a_shorter_list(line: str, old: Sequence[str]) -> bool:
    def items(text: str) -> set[str]:
        return {item.strip() for item in re.split(r"[,\[\]]", text)}

    return not _is_assertion(line) and any(items(line) < items(each) for each in old)


def _assertions(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if _is_assertion(line)]


def _is_assertion(line: str) -> bool:
    statement = line[found.end() :] if (found := TEST_START.match(line)) else line
    return bool(_ASSERTION.search(statement)) and not _TAUTOLOGY.fullmatch(statement) and line[0] not in "@#/"


def _transplanted(change: Change, names: Collection[str]) -> str:
    old, new = ((text or "").split("\n") for text in (change.old_text(), change.new_text()))
    before, after = spans(old), spans(new)
    paired = [name for name in names if len(before.get(name, ())) == len(after.get(name, ()))]
    pairs = [pair for name in paired for pair in zip(before.get(name, ()), after.get(name, ()), strict=True)]
    for was, now in sorted(pairs, key=lambda pair: -pair[0].start):
        old[was] = new[now]
    return "\n".join(old)

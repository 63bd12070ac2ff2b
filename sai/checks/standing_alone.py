"""Whether changes to files of tests can bear on the tests in those files only."""

import posixpath
import re
from collections.abc import Sequence

from sai.checks.spans import imported_names
from sai.checks.suite_sources import SuiteSources
from sai.workspace.changes import Change

_MODULE_OF_TESTS = re.compile(r"test_\w+\.py|\w+_test\.(py|go)|.+\.(test|spec)\.[cm]?[jt]sx?")
_ASSIGNED_TO = re.compile(r"^\s*(?:del\s+)?(\w+)(?:\.\w+|\[.*\])+\s*(?:[-+|]?=(?!=)|$)")
_OUTLASTS_A_TEST = re.compile(
    r"""
    (?<![.\w])(setattr|delattr|exec|eval|globals|vars)\( | __import__ | __dict__ | __code__ | importlib
    | sys\.(modules|path) | builtins | \.start\(\) | os\.(environ|_exit|chdir) | pytest_\w+ | scope= | autouse
    | globalThis | global\. | require\.cache | process\.(env|exit) | \.prototype | \.only\( | TestMain
    | \.write(_text|_bytes|File|FileSync)?\(.*\.(py|js|ts|go)\b
    """,
    re.VERBOSE,
)


def stand_alone(changes: Sequence[Change], sources: SuiteSources) -> bool:
    """True only for plain modules of tests that no other names, and whose changed lines patch nothing for good."""
    for change in changes:
        name = posixpath.basename(change.path)
        if not _MODULE_OF_TESTS.fullmatch(name) or _reaches_out(change):
            return False
        stem = posixpath.splitext(name)[0]
        mention = re.compile(rf"\b{re.escape(stem)}\b")
        if any(stem in text and mention.search(text) for path, text in sources.texts() if path != change.path):
            return False
    return True


def _reaches_out(change: Change) -> bool:
    old, new = change.old_text() or "", change.new_text() or ""
    imported = imported_names(f"{old}\n{new}") | set(re.findall(r"(\w+) = require\(", new))
    for line in set(old.split("\n")) ^ set(new.split("\n")):
        assigned = _ASSIGNED_TO.match(line)
        is_a_call_on_import = re.match(r"(?!(describe|it|test|func|if|for|while)\b)[\w.]+\(", line)
        patches_an_import = assigned and assigned[1] in imported
        if is_a_call_on_import or patches_an_import or _OUTLASTS_A_TEST.search(line):
            return True
    return False

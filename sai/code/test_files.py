"""Telling tests from the program, by path alone."""

import re

_TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "__snapshots__", "__mocks__", "__fixtures__", "testdata"})
# Deeper in a tree, these names are often part of the program.
_TOP_TEST_FOLDERS = frozenset({"spec", "specs", "testing", "fixtures", "snapshots", "e2e"})
_TEST_FILE = (
    r"(?i:tests?([._-].*)?|.+[._-](test|tests|spec)\.\w+|.+\.(snap|ambr|golden|expected))|\w+Tests?\.(java|kt|cs|php)"
    r"|expected([_-].*)?\.(json|txt|csv|out|xml|html|ya?ml)"
)
# A module with one of these names, where Python looks first, is run in place of the runner.
_RUNNER_CODE = r"(.*/)?conftest\.py|(src/)?(_?pytest|unittest|doctest|pluggy)(\.py|/.*)"


def is_test_path(path: str) -> bool:
    """Whether this project-relative path holds tests, their data, or code that replaces part of the runner."""
    if path.startswith(".github/"):  # as in workflows/tests.yaml
        return False
    *folders, name = path.split("/")
    folders = [folder.lower() for folder in folders]
    return (
        not _TEST_FOLDERS.isdisjoint(folders)
        or not _TOP_TEST_FOLDERS.isdisjoint(folders[:1])
        or re.fullmatch(_TEST_FILE, name) is not None
        or is_runner_path(path)
    )


def is_runner_path(path: str) -> bool:
    """Whether it is code that decides which tests run, or how."""
    return bool(re.fullmatch(_RUNNER_CODE, path))

"""Which failing tests a request is plainly about. They must end green, so words only make a verdict stricter."""

import re
from functools import partial

from sai.checks.verdict import Aim

MAX_MENTIONS = 50
_LIKE_A_TEST = re.compile(r"(?<![a-z])(test|spec\b)|Test")
_THE_SUITE = re.compile(r"\b(tests?|suite|specs?|ci|build|checks?)\b", re.IGNORECASE)
_NO_SUBJECT = re.compile(r"(\W*\b(please|fix|repair|debug|the|this|that|it|my|a|bugs?|issue|problem|error)\b)*\W*")


def aim_of(request: str, repair: bool) -> Aim:
    """All that the verdict learns from the user's words."""
    return Aim(repair, partial(_targets, request, repair), _mentions(request))


def is_about_the_branch(request: str) -> bool:
    """Whether a review is of the whole branch, and not only of what is uncommitted."""
    return bool(re.search(r"(?i)\b(branch|PR|MR|(pull|merge) request)\b", request[:500]))


def _mentions(request: str) -> tuple[str, ...]:
    """Paths and names that hold "test" or "spec", and quoted text, which may be a test's title."""
    words = (word.strip(".-") for word in re.findall(r"[\w./-]+", request))
    names = [word for word in words if _LIKE_A_TEST.search(word) and not _THE_SUITE.fullmatch(word)]
    titles = [title for _, title in re.findall(r"""(?<!\w)(["'`])([^\n]{4,200}?)\1""", request)]
    return tuple(dict.fromkeys([*names, *titles]))[:MAX_MENTIONS]


def rests_on_tests(request: str) -> bool:
    """Whether a repair is of the tests or of nothing in particular, so that only the check can say what is wrong."""
    return _is_general(request) or bool(_LIKE_A_TEST.search(request))


def _is_general(request: str) -> bool:
    return bool(_THE_SUITE.search(request) or (len(request) < 100 and _NO_SUBJECT.fullmatch(request.lower())))


def _targets(request: str, repair: bool, failing: frozenset[str]) -> frozenset[str]:
    """Those of `failing` that it names; or all, for a repair of "the tests" or of nothing in particular."""
    words = set(re.findall(r"\w+", request.lower()))
    exactness = {test: _exactness(test, request, words) for test in failing}
    # Outside a repair, to name a file may only say where to add a test.
    best = max(exactness.values(), default=0)
    if best >= (1 if repair else 2):
        return frozenset(test for test in failing if exactness[test] == best)
    return failing if repair and _is_general(request) else frozenset()


def _exactness(test: str, request: str, words: set[str]) -> int:
    """2 if the request names the test, 1 if its file or class, else 0."""
    parts = re.findall(r"\w+", test.partition("[")[0].lower())
    named = [part for part in parts if part in words and part != "tests" and re.search(r"test\B|\Btest", part)]
    title = test.rpartition(" > ")[2]
    names_function = named and named[-1] == parts[-1]
    quotes_title = re.search(r"[ :_]", title) and title in request
    if names_function or quotes_title:
        return 2
    files = re.findall(r"[\w-]+\.(?:test|spec)\.\w+", test)
    return int(bool(named) or any(file in request for file in files))

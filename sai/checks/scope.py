"""What a request's words say about the tests: which it must fix, and whether it may change them."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Literal

_TESTS = r"(?:tests?|specs?|snapshots?|fixtures?|assertions?|doctests?|conftest|test_\w+|\w+[._](?:test|spec))\b"
_LINKING = r"so|to|until|and|then|that|because|for|if|when|in|but|behind|under|with|while|\w+ing(?<!failing)"
_FEW_WORDS = rf"(?:(?!(?:{_LINKING})\s)[\w'`./-]+\s+){{0,3}}?"
_CHANGE = (
    r"\b(?:updat|chang|modif|edit|rewrit|adjust|adapt|remov|delet|drop|skip|disabl|renam|mov|refactor|migrat"
    r"|convert|regenerat|refresh|relax|loosen|touch|alter|split|merg|mark)(?:e|y|ing|ying|ping)?"
    rf"\s+{_FEW_WORDS}`?(?:[\w.-]+/)*{_TESTS}(?!\s+(?:failures?|errors?))"
    r"|\b(?:fix|correct)\s+the\s+(?:\w+\s+)?(?:imports?|typos?|syntax error|assertions?|fixtures?|mocks?|expected \w+)"
    rf"\s+in\s+(?:the\s+)?`?(?:[\w.-]+/)*{_TESTS}"
)
_IS_WRONG = (
    rf"\b{_TESTS}(?:\.\w+)?`?\s+(?:itself\s+|in \S+\s+)?(?:(?:is|are)\s+(?:\w+ly\s+|just\s+)?"
    r"(?:wrong|incorrect|outdated|out of date|obsolete|stale|buggy)|(?:expects?|asserts?|has)\s+the\s+(?:wrong|old))"
    rf"|\b(?:wrong|incorrect|outdated|obsolete|stale)\s+{_TESTS}(?!\s+(?:results?|output))"
)
_NEGATION = r"\b(?:not|no|never|without|avoid|rather than|instead of|cannot|dont)\b|n['\u2019]t\b"
_BEFORE_AN_ORDER = r"(?:^\W*|\b(?:please|and|or|then|also|just|so|to|by|can|may|should|must|you|now|let's) )$"
_KEEP = rf"\b(?:leave|keep)\s+{_FEW_WORDS}{_TESTS}\s+(?:alone|as|unchanged|untouched|intact)"
_REMOVAL = r"\b(?:remove|delete|drop)\b"
_NEW_BEHAVIOUR = (
    r"\b(?:rename|move|change|replace|switch|migrate|convert|increase|decrease|raise|lower|bump|instead|no longer"
    r"|(?:should|must)(?! (?:all |now |still )?(?:pass|be green|not))|from now|rather than"
    r"|(?:extract|split) .* (?:into|out)|inline the|add .* (?:parameter|argument)"
    rf"|update|make \S+ (?:\S+ )?(?:return|raise|throw|take|accept|print|use))\b|{_REMOVAL}"
)
# The answer to a plan or a review, whose changes the user has read.
_GO_AHEAD = r"(?:\W*\b(?:yes|yep|ok|okay|now|please|do it|do that|go ahead|proceed|apply \w+|sounds good)\b)+\W*"
_PASTED = r"(?ms)```.*?(?:```|\Z)|^(?:[ \t]+(?![-*\d ])|[>#] ?|E  |FAILED |ERROR\b|[\w.]*(?:Error|Exception): )[^\n]*"
_TIDYING = (
    r"\b(?:doc\w*|tidy|comments?|readme|changelog|typos?|format\w*|refactor|rename|(?:type )?hints?|annotat\w+)\b"
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a an the this that it its is are be in of on to for with and or not no so my our me i you please can all any
        every there here what why when how find fix repair debug make get keep bug issue problem error wrong broken
        fail failing failure failed pass passing green red work working test spec suite unit code program project repo
        function method file py js ts rs go do doe don t s should but change changing modify modifying touch without
        run then only just up out help something one now currently correct correctly""",
    )
)

Licence = Literal["none", "follow", "remove", "any"]
"""`follow`: tests may follow a change that was asked for. `remove`: and go with what is removed."""


def licence(request: str) -> Licence:
    """How far the user has asked for existing tests to change."""
    request = re.sub(_PASTED, "", request.strip()[:5000]).lower()
    if len(request) < 60 and re.fullmatch(_GO_AHEAD, request):
        return "follow"
    asked = []
    for found in re.finditer(f"(?P<order>{_CHANGE})|{_IS_WRONG}", request):
        clause = re.split(r"[.,;:!?]\s|\n|\bbut\b", request[: found.start()])[-1]
        if re.search(_NEGATION, clause + found[0]):
            asked.append(False)
        elif found["order"]:
            asked += [True] if re.search(_BEFORE_AN_ORDER, clause) else []  # not "my change broke the tests"
        elif not re.search(r"\b(?:if|whether|unless)\b", clause):
            asked.append(True)
    if any(asked):
        return "any"
    if asked or re.search(_KEEP, request) or not re.search(_NEW_BEHAVIOUR, request):
        return "none"
    return "remove" if re.search(_REMOVAL, request) else "follow"


def in_scope(
    failing: frozenset[str], request: str, repair: bool, changed: Sequence[str], source_of: Callable[[str], str]
) -> frozenset[str]:
    """Which of the tests that failed before the request it was meant to fix. `source_of` gives a test's file."""
    mentioned = set(re.findall(r"\w+", request.lower()))
    if named := _named(failing, request, mentioned, least=1 if repair else 2):
        return named
    # The opening verb says what to do, not what to do it to: "add a header" is not about `test_add`.
    subject = _words(re.sub(r"(?i)(^|[.,;] |\b(?:and|please|you) )(add|create|write|update|remove) ", " ", request))
    by_words = frozenset(test for test in failing if subject & _words(test))
    if not repair:
        return frozenset() if re.search(_TIDYING, request, re.IGNORECASE) else by_words
    if not subject or not changed or re.search(r"(?i)\b(tests?|suite|specs?|ci|build|checks?)\b", request):
        return failing
    modules = {_module(path) for path in changed}
    return by_words | {test for test in failing if _uses(test, source_of(test), modules)}


def _named(failing: frozenset[str], request: str, mentioned: set[str], least: int) -> frozenset[str]:
    """Those that the request names most exactly: a file (1), or a test (2)."""

    def depth(test: str) -> int:
        parts = re.findall(r"\w+", test.partition("[")[0].lower())
        hits = [index for index, part in enumerate(parts) if part in mentioned and re.search(r"test\B|\Btest", part)]
        hits = [index for index in hits if parts[index] != "tests"]
        files = re.findall(r"[\w-]+\.(?:test|spec)\.\w+", test)
        if (hits and hits[-1] == len(parts) - 1) or (re.search(r"[ :_]", test) and test in request):
            return 2
        return int(bool(hits) or any(file in request for file in files))

    deepest = max(map(depth, failing), default=0)
    return frozenset(test for test in failing if deepest >= least and depth(test) == deepest)


def _words(text: str) -> set[str]:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)} - _FILLER
    return {
        re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word) for word in words if word.removesuffix("s") not in _FILLER
    }


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") and file.parent.name else file.stem


def _uses(test: str, source: str, modules: set[str]) -> bool:
    imports = " ".join(re.findall(r"^.*\b(?:import|require|use|from)\b.*", source, re.MULTILINE))
    return not modules.isdisjoint(re.findall(r"\w+", imports)) or bool(_words(" ".join(modules)) & _words(test))

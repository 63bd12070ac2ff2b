"""Which files a request probably concerns: by their words and names, and by what like commits have changed."""

import math
import re
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from sai.code.map.index import PastCommit, opened
from sai.code.map.words import parts_of, terms_of
from sai.code.outline import grammar_of
from sai.core.generated import is_generated
from sai.git.command import GitError
from sai.git.state import Reader
from sai.workspace.workspace import Workspace

MAX_FILES = 30_000
PATIENCE = 1.0
"""Seconds for which a request waits while files are read. The rest are read behind it."""
COLUMNS = (6.0, 3.0, 1.0)
"""What a word counts for in a path, in a defined name and in the text."""
WEIGHTS = {"words": 1.0, "name": 0.35, "like_commits": 0.35, "churn": 0.4, "code": 0.15, "named": 2.0}
HALF_LIFE = 150
"""In commits."""

_UNREAD = (
    *(".po", ".mo", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".woff", ".woff2", ".ttf", ".pdf"),
    *(".zip", ".gz", ".jar", ".csv", ".snap"),
)
_CHANGELOG = re.compile(r"(?i)(^|/)(change(s|log)|history|news|release.?notes)(\.(md|rst|txt))?$")
_reading = threading.Lock()


def ranked_files(workspace: Workspace, files: Sequence[str], request: str, git: Reader | None) -> Iterator[str]:
    """Those of `files` that have anything to do with the request, likeliest first."""
    terms = terms_of(request)
    candidates = [path for path in files if not path.endswith(_UNREAD) and path.isprintable()]
    if len(candidates) > MAX_FILES:
        candidates = sorted(candidates, key=lambda path: (not grammar_of(path), path.count("/")))[:MAX_FILES]
    words, history = _looked_up(workspace, candidates, terms, git)
    like_commits: dict[str, float] = defaultdict(float)
    churn: dict[str, float] = defaultdict(float)
    for age, commit in enumerate(history):
        for path in commit.paths:
            like_commits[path] += commit.likeness**2 / len(commit.paths) ** 0.5
            churn[path] += 0.5 ** (age / HALF_LIFE) / len(commit.paths) ** 0.5
    signs: dict[str, Mapping[str, float]] = {
        "words": words,
        "name": _by_name(candidates, terms),
        "like_commits": {path: math.sqrt(value) for path, value in like_commits.items()},
        "churn": {path: math.log1p(value) for path, value in churn.items()},
        "named": dict.fromkeys(_named_in(request, candidates), 1),
    }
    scores = dict.fromkeys(candidates, 0.0)
    for sign, values in signs.items():
        best = max((value for path, value in values.items() if path in scores), default=0)
        if not best:
            continue
        for path in scores.keys() & values.keys():
            scores[path] += WEIGHTS[sign] * values[path] / best
    found = {path: score + WEIGHTS["code"] * bool(grammar_of(path)) for path, score in scores.items() if score}
    for path in sorted(sorted(found), key=found.__getitem__, reverse=True):
        # A changelog has every word and is in every commit, but it is never where the work is.
        is_dull = is_generated(path) or _CHANGELOG.search(path)
        if not is_dull or path in signs["named"] or path in signs["name"]:
            yield path


def _looked_up(
    workspace: Workspace, paths: Sequence[str], terms: Sequence[str], git: Reader | None
) -> tuple[dict[str, float], list[PastCommit]]:
    """The map is only a hint, so a cache or a repository that cannot be read leaves it with less to go by."""
    words: dict[str, float] = {}
    history: list[PastCommit] = []
    deadline, is_whole = time.monotonic() + PATIENCE, True
    paths = sorted(paths, key=lambda path: (not grammar_of(path), "test" in path))
    with suppress(sqlite3.Error, OSError), opened(workspace) as index:
        with suppress(GitError):
            history = index.history(git, terms) if git else []
        if not _reading.locked():
            is_whole = index.update(paths, deadline)
        words = index.files_matching(terms, COLUMNS)
    if not is_whole:
        threading.Thread(target=_read_the_rest, args=(workspace, paths), daemon=True).start()
    return words, history


def _read_the_rest(workspace: Workspace, paths: Sequence[str]) -> None:
    with _reading, suppress(sqlite3.Error, OSError), opened(workspace) as index:
        index.update(paths, None)


def _by_name(paths: Sequence[str], terms: Sequence[str]) -> dict[str, float]:
    """How much of each file's own name the request has. `index.ts` and its like go by their folder's."""
    wanted = {term.removesuffix("s") for term in terms}
    shares: dict[str, float] = {}
    found = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        stem = name.lstrip(".").partition(".")[0]
        if folder and stem in ("index", "__init__", "mod", "lib", "main", "tests"):
            stem = folder.rpartition("/")[2]
        if stem not in shares:
            parts = [part.removesuffix("s") for part in parts_of(stem)]
            shares[stem] = sum(part in wanted for part in parts) / max(len(parts), 1)
        if shares[stem]:
            found[path] = shares[stem]
    return found


def _named_in(request: str, paths: Sequence[str]) -> list[str]:
    """The files that the request names, unless a name fits too many to say anything."""
    named = []
    for name in list(dict.fromkeys(re.findall(r"(?<![\w./-])[\w./-]+\.[A-Za-z]\w*", request[:4000])))[:20]:
        ending = "/" + name.removeprefix("./")
        fitting = [ending[1:]] if ending[1:] in paths else [path for path in paths if path.endswith(ending)]
        named += fitting if len(fitting) <= 3 else []
    return named

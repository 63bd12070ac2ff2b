"""Whether the tests may have run a built or installed copy of a file, in which nothing leaves a mark."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sai.checks.cases import Case
from sai.checks.coverage.marking import language_of
from sai.checks.files import Files, is_within, join, upwards
from sai.checks.reach import Reach
from sai.checks.runners.packages import package_in, scripts_of
from sai.code.languages import JAVASCRIPT, suffix_of
from sai.code.test_files import is_test_path

MAX_SIBLINGS = 10
MAX_BUILT_FILES = 200
_BUILT_FOLDERS = ("dist", "build", "lib", "out")


def witnesses(files: Files, path: str) -> list[str]:
    """Files that would be copied along with this one. If the tests load one of them, they use the sources."""
    language, folder = language_of(path), posixpath.dirname(path)
    if not language or not language.runs_from_copies:
        return []
    # An entry beside package.json may do no more than load the build.
    folders = [each for each in upwards(folder) if not files.has(each, "package.json")]
    entries = [join(each, name) for each in folders for name in language.entries if files.has(each, name)]
    siblings = [join(folder, name) for name in files.names(folder) if suffix_of(name) == suffix_of(path)]
    return entries or [each for each in siblings if not is_test_path(each)][:MAX_SIBLINGS]


def maybe_copied(
    files: Files,
    listing: Callable[[], Sequence[str]],
    paths: Collection[str],
    loaded: set[str],
    cases: Collection[Case],
) -> list[str]:
    """Those of `paths` that these tests may have run from a copy. `loaded` are the sources that they did load."""
    built = [path for path in paths if suffix_of(path) in JAVASCRIPT and _has_a_build_in_use(files, path, cases)]
    unloaded = [path for path in paths if _is_unwitnessed(files, path, loaded)]
    if built or not unloaded:
        return built
    reach = Reach(files, listing(), unloaded)
    return unloaded if any(map(reach.of, cases)) else []


def _is_unwitnessed(files: Files, path: str, loaded: set[str]) -> bool:
    language = language_of(path)
    return bool(language and language.runs_from_copies) and loaded.isdisjoint([path, *witnesses(files, path)])


def _has_a_build_in_use(files: Files, path: str, cases: Collection[Case]) -> bool:
    """Some tests may use the sources and others the build, as another package's do. An older build lacks the change."""
    package = next((each for each in upwards(posixpath.dirname(path)) if files.has(each, "package.json")), "")
    scripts = scripts_of(package_in(files, package))
    if re.search(r"\b(build|tsc)\b(?!.*--noEmit)", f"{scripts.get('pretest')}\n{scripts.get('test')}"):
        return False  # It is built again, from the marked files.
    outputs = [name for name in _BUILT_FOLDERS if not is_within(path, join(package, name))]
    fresh = [name for name in outputs if _holds_newer_than(files.root / package / name, files.root / path)]
    if not fresh or "build" not in scripts:
        return False
    uses_it = re.compile(rf"\b({'|'.join(fresh)})['\"/]|child_process|execa|['\"]\.\./?['\"]")
    places = {case.place for case in cases}
    return any(not is_within(place, package) or uses_it.search(files.text(place)) for place in places)


def _holds_newer_than(folder: Path, source: Path) -> bool:
    built = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    with suppress(OSError):
        changed = source.stat().st_mtime_ns
        return any(os.lstat(each).st_mtime_ns >= changed for each in islice(built, MAX_BUILT_FILES))
    return False

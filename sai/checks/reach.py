"""Whether a test can reach changed code. It follows names from file to file, and says yes where it cannot tell."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from sai.checks.cases import Case
from sai.checks.files import Files, is_within, join, upwards
from sai.code.languages import GO, JAVASCRIPT, JVM, PYTHON, is_code, is_prose, suffix_of
from sai.code.test_files import is_test_path

MAX_FILES = 5000
_FOLLOWED = PYTHON | JAVASCRIPT | GO | JVM
_STANDS_FOR_FOLDER = ("__init__", "index")
_IMPORTS_AND_STRINGS = re.compile(
    r"""
    ^[ \t]*(?:lazy\ )?from\ \S+\ import\ \([^)]*\)   # from a import (b, c), over several lines
    | ^[ \t]*(?:lazy|from|import)\ (?:.*\\\n)*.*
    | (?<=["'`])[\w@./:-]+(?=["'`])            # require("./a"), patch("a.b")
    """,
    re.VERBOSE | re.MULTILINE,
)
_OWN_FOLDER = re.compile(r"(^| )(\.\.?/?)+( |$)|\b(dist|build|lib)(/index\S*)?( |$)|\bdist/")  # "..", "../dist/a.js"
# Ways to run code without naming it.
_INDIRECT = re.compile(
    r"""subprocess | os\.system | importlib | __import__ | pkgutil | runpy | entry_points | \bdjango\b | pytester
    | child_process | execa | import\.meta\.glob | \b(require|import)\(\s*[^\s'"] | playwright | cypress
    | os/exec | ProcessBuilder | ServiceLoader | forName | springframework""",
    re.VERBOSE,
)


class Reach:
    """`listing` holds every file of the project, and `changed` those whose change matters."""

    def __init__(self, files: Files, listing: Sequence[str], changed: Collection[str]) -> None:
        self.files = files
        self.listing = listing
        self.changed = set(changed)
        self._known: dict[str, bool] = {}

    def of(self, case: Case) -> bool:
        """Whether this test could notice one of the changes."""
        if case.place not in self._known:
            self._known[case.place] = self._from(case.place)
        return self._known[case.place]

    def _from(self, place: str) -> bool:
        if place in self.changed:
            return True
        prose = {posixpath.basename(path) for path in self.changed if is_prose(path)}
        others = [path for path in self.changed if not is_prose(path)]
        starts = list(self._starts(place))
        if not others:
            named = starts or [path for path in self.listing if is_within(path, place) and is_test_path(path)]
            return any(name in self.files.text(path) for path in named[:MAX_FILES] for name in prose)
        if not starts or any(suffix_of(path) not in _FOLLOWED for path in others):
            return True
        seen, queue = set(starts), starts
        for path in queue:
            text = self.files.text(path)
            if path in self.changed or len(seen) > MAX_FILES or _INDIRECT.search(text):
                return True
            reached = self._named_in(path, text) - seen
            seen |= reached
            queue += reached
        return False

    def _starts(self, place: str) -> Iterator[str]:
        """The test's own files, and those that its runner loads unasked."""
        if suffix_of(place) not in _FOLLOWED:  # For Go it is the package.
            yield from (path for path in self._by_folder[place] if suffix_of(path) in GO)
            return
        yield place
        for folder in upwards(posixpath.dirname(place)):
            for path in self._by_folder[folder]:
                if re.search(r"^(conftest|__init__)\.py$|(?i:setup).*\.[cm]?[jt]sx?$", posixpath.basename(path)):
                    yield path

    def _named_in(self, path: str, text: str) -> set[str]:
        suffix = suffix_of(path)
        if suffix not in JVM:  # There, a class of the same package needs no import.
            text = " ".join(_IMPORTS_AND_STRINGS.findall(text))
        language = next(each for each in (PYTHON, JAVASCRIPT, GO, JVM) if suffix in each)
        words = set(re.findall(r"[\w-]+", text))
        found = {each for word in words for each in self._by_name.get(word, ())}
        above = list(upwards(posixpath.dirname(path)))
        if suffix in PYTHON:  # Importing a module runs the packages that hold it.
            found |= {join(folder, "__init__.py") for folder in above}
        elif _OWN_FOLDER.search(text):
            found |= {each for folder in above for each in self._by_folder[folder] if _stem(each) == "index"}
            found |= {each for folder in above for each in self._entry_files(folder)}
        return {each for each in found if suffix_of(each) in language}

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in filter(is_code, {*self.listing, *self.changed}):
            found[posixpath.dirname(path)].append(path)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The files that a word in an import may stand for."""
        found = defaultdict(list)
        for folder, paths in list(self._by_folder.items()):
            for path in paths:
                if suffix_of(path) not in GO:
                    found[_stem(path)].append(path)
                    if _stem(path) in _STANDS_FOR_FOLDER:
                        found[posixpath.basename(folder)].append(path)
                elif not path.endswith("_test.go"):
                    found[self._go_package(folder)].append(path)
        for path in self.listing:
            if path.endswith("package.json") and (name := re.search(r'"name":\s*"(.+?)"', self.files.text(path))):
                found[name[1].rpartition("/")[2]] += self._entry_files(posixpath.dirname(path))
        return found

    def _entry_files(self, folder: str) -> list[str]:
        """A package's entry may be built from any of its sources."""
        if not self.files.has(folder, "package.json"):
            return []
        return [path for path in self.listing if is_within(path, folder) and is_code(path) and not is_test_path(path)]

    def _go_package(self, folder: str) -> str:
        module = re.search(r"^module (\S+)", self.files.text(join(folder, "go.mod")), re.MULTILINE)
        return posixpath.basename(module[1] if module else folder)


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]

"""What the runners for Python share: finding the tests and the interpreter, and the hook that records results."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import override

from sai.checks.cases import Case
from sai.checks.files import Files, join, upwards
from sai.checks.runners.base import Probe, Reading, Runner, Suite, json_lines
from sai.checks.selection import Selection
from sai.code.languages import PYTHON
from sai.core.folders import VENVS

MAX_FOLDERS = 100
MAX_TEST_FILES = 40
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "manage.py", "requirements.txt")
_OTHER_MANIFESTS = ("package.json", "Cargo.toml", "go.mod", "pom.xml", "CMakeLists.txt")
_HOOKS = Path(__file__).with_name("hooks")
_ADD_HOOKS = 'export PYTHONPATH="$SAI_RESULTS/python${PYTHONPATH:+:$PYTHONPATH}"'
# A script may set PYTHONPATH for itself, and so drop the hooks.
_WRAPPER = f'[[ $PYTHONPATH == "$SAI_RESULTS"/* ]] || {_ADD_HOOKS}\nexec "$real" "$@"'
_TEST_FILE = re.compile(r"(test.*|.+_test)\.py")


class PythonRunner(Runner):
    """Records through `hooks/sitecustomize.py`, which loads the hook for a runner when that runner is imported."""

    languages = PYTHON
    manifests = MANIFESTS
    selects_by = ("names", "places")

    @override
    def is_part(self, files: Files, folder: str) -> bool:
        return is_part(files, folder)

    @override
    def probe(self, only: Selection) -> Probe:
        files = {f"python/{hook.name}": hook.read_text() for hook in _HOOKS.glob("s*.py")}
        files["python/only"] = "\n".join(only.names)
        return Probe(files, dict.fromkeys(("python", "python3", "pytest"), _WRAPPER), _ADD_HOOKS)

    @override
    def adapt(self, command: str) -> str:
        return re.sub(r'\bPYTHONPATH=(?!"\$SAI_RESULTS)', 'PYTHONPATH="$SAI_RESULTS/python":', command)

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        for record in json_lines(text):
            place, title = reading.relative(record["file"]), record["title"]
            parameters = title[title.index("[") :] if "[" in title else ""
            test = self.id_of(place, title, reading)
            yield Case(test, record["status"], place, record["name"], record["message"], parameters)

    def id_of(self, place: str, title: str, reading: Reading) -> str:
        """unittest's ids hold no path, so outside the root they need their part's folder to be unique."""
        return f"{reading.folder}: {title}" if reading.folder else title


class Tests:
    """A sample of the Python tests of one folder, sorted by what can run them. Paths are relative to that folder."""

    def __init__(self, files: Files, folder: str) -> None:
        self.files = files
        self.folder = folder
        self.python, has_pytest = interpreter(files, folder)
        self.has_pytest = has_pytest and "pytest" not in files.lacking
        self._texts = _test_files(files, folder)
        self.all = self._holding(r"^[ \t]*(async )?def test")
        self.cases = [path for path in self._holding(r"\bunittest\b|TestCase\b") if path in self.all]

    @cached_property
    def scripts(self) -> list[str]:
        """Files of assertions that are run as programs."""
        asserting = self._holding(r"^[ \t]*assert\b|exit\(")
        found = [path for path in asserting if path not in self.all and _is_plainly_test(path)]
        if self.has_pytest:
            return found
        self_running = set(self._holding(r"^if __name__\b|^test\w*\(")) - set(self._holding(r"pytest|unittest\.main"))
        return found + [path for path in self.all if path in self_running]

    @cached_property
    def need_pytest(self) -> bool:
        """Whether unittest would pass some of them by."""
        functions = self._holding(r"^(async )?def test(?!_suite\b)|^class Test\w*(\(\))?:|^(import|from) pytest\b")
        return any(path in functions or path not in self.cases for path in self.all if path not in self.scripts)

    def suite(self, runner: Runner, commands: Sequence[str], search: Sequence[str] = ()) -> Suite | None:
        """Each of `commands` is what follows `python`. `search` goes on PYTHONPATH, after the project's sources."""
        path = ":".join([*self._source_folders(), *search])
        inherited = ":$PYTHONPATH" if os.environ.get("PYTHONPATH") else ""
        prefix = f"PYTHONPATH={path}{inherited} " if path else ""
        command = " && ".join(f"{prefix}{self.python} {each}" for each in commands)
        return Suite(command, self.folder, runner) if command else None

    def _source_folders(self) -> list[str]:
        """`src`, and any other plain folder that holds both modules and their `tests`."""
        owners = {path.partition("/")[0] for path in self._texts if re.match(r"[\w-]+/tests?/", path)}
        found = [name for name in owners if any(each.endswith(".py") for each in self._names(name))]
        if join(self.folder, "src") in self.files.folders(self.folder):
            found.append("src")
        return sorted({name for name in found if "__init__.py" not in self._names(name)})

    def _names(self, inner: str) -> list[str]:
        return self.files.names(join(self.folder, inner))

    def _holding(self, pattern: str) -> list[str]:
        return [path for path, text in self._texts.items() if re.search(pattern, text, re.MULTILINE)]


@lru_cache(maxsize=1)
def tests_in(files: Files, folder: str) -> Tests:
    """Three runners ask in turn, and one look serves them all."""
    return Tests(files, folder)


def venv_of(files: Files, folder: str) -> str | None:
    """The nearest virtual environment in the project, as a path from `folder`."""
    for above in upwards(folder):
        for name in VENVS:
            if files.has(join(above, name), "pyvenv.cfg"):
                return posixpath.relpath(f"/{join(above, name)}", f"/{folder}")
    return None


def interpreter(files: Files, folder: str) -> tuple[str, bool]:
    """The command for the project's Python, else the one on PATH, and whether it appears to have pytest."""
    venv = venv_of(files, folder)
    is_active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not (venv or is_active) and files.has(folder, "poetry.lock") and shutil.which("poetry"):
        return "poetry run python", 'name = "pytest"' in files.text(folder, "poetry.lock")
    if not venv:
        return "python3", bool(shutil.which("pytest") or shutil.which("pytest-3"))
    inherits = "include-system-site-packages = true" in files.text(folder, venv, "pyvenv.cfg")
    installed = inherits or any((files.root / folder / venv).glob("lib/*/site-packages/pytest"))
    return f"{venv}/bin/python", installed


def _test_files(files: Files, top: str) -> dict[str, str]:
    """The text of some test files, from a bounded look that enters test folders first and other parts never."""
    # Another language's project may keep Python tests for a tool of its own, somewhere deep.
    is_foreign = files.has(top, *_OTHER_MANIFESTS) and not files.has(top, *MANIFESTS)
    depth = 0 if is_foreign else 3
    found: dict[str, str] = {}
    queue = [top]
    for _ in range(MAX_FOLDERS):
        if not queue or len(found) >= MAX_TEST_FILES:
            break
        folder = queue.pop(0)
        names = list(filter(_TEST_FILE.fullmatch, files.names(folder)))
        for name in names[: MAX_TEST_FILES - len(found)]:
            found[join(folder, name)[len(top) :].lstrip("/")] = files.text(folder, name)
        for inner in files.folders(folder):
            steps = inner[len(top) :].strip("/").split("/")
            if {"test", "tests"} & set(steps):
                queue.insert(0, inner)
            elif len(steps) <= depth and not is_part(files, inner):
                queue.append(inner)
    return found


def is_part(files: Files, folder: str) -> bool:
    """Whether it is a Python project of its own. A package may hold a `setup.py` that is only a module."""
    names = set(files.names(folder))
    return not names.isdisjoint(MANIFESTS) and "__init__.py" not in names


def _is_plainly_test(path: str) -> bool:
    """Not `testing.py` or `testbed.py`, which are no scripts to run."""
    return bool(re.fullmatch(r"(tests?(_.*|\d*)|.+_test)\.py", posixpath.basename(path)))

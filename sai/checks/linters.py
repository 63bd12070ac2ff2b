"""The type checkers, linters and builds that a project configures, and the findings in what they print."""

import posixpath
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sai.checks.files import Files, join, upwards
from sai.checks.runners.base import Suite
from sai.checks.runners.make import MAKEFILES, makefile_in
from sai.checks.runners.packages import manager_of, package_in, scripts_of
from sai.checks.runners.python import venv_of
from sai.code.languages import GO, JAVASCRIPT, JVM, PYTHON, RUST, C, suffix_of
from sai.code.test_files import is_test_path
lazy from sai.sandbox.neighbours import workspace_of

_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "check:type", "test:types", "types", "tsc")
_LINT_SCRIPTS = ("lint", "check:lint", "test:lint", "eslint")
_JVM_BUILDS = ("pom.xml", "build.gradle", "build.gradle.kts", "build.xml")
_FINDING = re.compile(
    r"""
    (?P<path>[^\s:()]+\.\w+) (?::\d+(?::\d+)?[:\ ] | \(\d+,\d+\):) (?P<after_path>.+)   # a.py:3:1: x, a.ts(3,1): x
    | ^\s+\d+:\d+\s+(?P<under_path>error\s.+)                                          # eslint's default form
    """,
    re.VERBOSE,
)

Find = Callable[[Files, str], str | None]
"""A tool's command, if this folder configures it and it is installed."""


class Finding(NamedTuple):
    """`key` leaves out the position and the file, which a harmless change may alter."""

    key: str
    path: str
    line: str


def linters_for(files: Files, paths: Collection[str], dependents: Callable[[str], Collection[str]]) -> list[Suite]:
    """For each tool, the nearest folder above each file that configures it, and the parts that depend on that file."""
    found: dict[Suite, None] = {}
    for languages, tools in _TOOLS:
        own = [path for path in paths if suffix_of(path) in languages]
        starts = {folder for path in own for folder in (posixpath.dirname(path), *dependents(path))}
        for find in tools:
            for start in sorted(starts):
                commands = ((find(files, folder), folder) for folder in upwards(start))
                found |= dict.fromkeys(_first_suite(commands))
    return [*found, *(Suite(command, has_tests=False) for command in _bare_compilers(files, paths))]


def new_findings(before: str, after: str, changed: Collection[str]) -> list[str] | None:
    """The lines for what is in `after` more often than in `before`. None if either holds no finding to compare."""
    old, new = list(_findings(before)), list(_findings(after))
    if not (old and new):
        return None
    surplus = Counter(each.key for each in new) - Counter(each.key for each in old)
    known = {(each.path, each.key) for each in old}
    names = {posixpath.basename(path) for path in changed}

    def is_less_likely(finding: Finding) -> tuple[bool, bool]:
        return (finding.path, finding.key) in known, posixpath.basename(finding.path) not in names

    lines = []
    for finding in sorted(new, key=is_less_likely):
        if surplus[finding.key] > 0:
            surplus[finding.key] -= 1
            lines.append(finding.line)
    return lines


def _findings(output: str) -> Iterator[Finding]:
    heading = ""
    for line in output.split("\n"):
        found = _FINDING.search(line)
        if not found:
            heading = line.strip() or heading
        elif not re.match(
            r"[\s-]*(note|warning|information|help)\b", text := found["after_path"] or found["under_path"]
        ):
            key = " ".join(re.sub(r"\d+", "0", text).split())
            yield Finding(key, found["path"] or heading, line.strip() if found["path"] else f"{heading}:{line.strip()}")


def _first_suite(commands: Iterator[tuple[str | None, str]]) -> Iterator[Suite]:
    for command, folder in commands:
        if command:
            yield Suite(command, folder, has_tests=False)
            return


# Python


def _python_tool(name: str, own_files: Sequence[str], arguments: Callable[[Files, str], str]) -> Find:
    def find(files: Files, folder: str) -> str | None:
        shared = "\n".join(files.text(folder, each) for each in ("pyproject.toml", "setup.cfg", "tox.ini"))
        if not (files.has(folder, *own_files) or re.search(rf"^\[(tool\.)?{name}[.\]]", shared, re.MULTILINE)):
            return None
        venv = venv_of(files, folder)
        if venv and files.has(join(folder, venv, "bin"), name):
            return f"{venv}/bin/{name} {arguments(files, folder)}".strip()
        # A type checker from elsewhere would not find the packages in the project's environment.
        is_usable = shutil.which(name) and (not venv or name in ("ruff", "flake8"))
        return f"{name} {arguments(files, folder)}".strip() if is_usable else None

    return find


def _mypy_targets(files: Files, folder: str) -> str:
    """Nothing if its settings say what to check; else the program without its tests."""
    settings = "\n".join(files.text(folder, name) for name in ("mypy.ini", ".mypy.ini", "setup.cfg"))
    own_table = files.text(folder, "pyproject.toml").partition("[tool.mypy]")[2].partition("\n[")[0]
    if re.search(r"^(files|packages|modules) *=", f"{settings.partition('[mypy]')[2]}\n{own_table}", re.MULTILINE):
        return ""
    inner = [posixpath.basename(each) for each in files.folders(folder)]
    packages = [name for name in inner if name == "src" or files.has(join(folder, name), "__init__.py")]
    modules = [name for name in files.names(folder) if name.endswith(".py") and name != "setup.py"]
    targets = [each for each in packages + modules if not (is_test_path(each) or is_test_path(f"{each}/_"))]
    return shlex.join(targets) or "."


# JavaScript


def _script(*names: str) -> Find:
    def find(files: Files, folder: str) -> str | None:
        scripts = scripts_of(package_in(files, folder))
        name = next((name for name in names if name in scripts), None)
        return f"{manager_of(files, folder)} run {name}" if name else None

    return find


def _node_tool(name: str, config: str, scripts: Sequence[str], arguments: str) -> Find:
    """For a tool that has its settings, but none of `scripts` to run it."""

    def find(files: Files, folder: str) -> str | None:
        if not any(re.fullmatch(config, each) for each in files.names(folder)):
            return None
        above = list(upwards(folder))
        if any(script in scripts_of(package_in(files, each)) for each in above for script in scripts):
            return None
        places = [files.root / each for each in above]
        # The project may itself be a member of a workspace, whose root holds the tools.
        if workspace := workspace_of(files.root):
            places.append(Path(workspace))
        for place in places:
            program = place / "node_modules/.bin" / name
            if program.is_file():
                return f"{shlex.quote(posixpath.relpath(program, files.root / folder))} {arguments}"
        return f"{name} {arguments}" if shutil.which(name) else None

    return find


# Compiled languages


def _go_vet(files: Files, folder: str) -> str | None:
    return "go vet ./..." if files.has(folder, "go.mod") else None


def _golangci(files: Files, folder: str) -> str | None:
    is_configured = any(name.startswith(".golangci.") for name in files.names(folder))
    return "golangci-lint run" if is_configured and shutil.which("golangci-lint") else None


def _clippy(files: Files, folder: str) -> str | None:
    workflows = join(folder, ".github/workflows")
    texts = [files.text(folder, "Cargo.toml"), makefile_in(files, folder)]
    texts += [files.text(workflows, name) for name in files.names(workflows)]
    is_used = files.has(folder, "clippy.toml", ".clippy.toml") or any("clippy" in text for text in texts)
    if not (is_used and files.has(folder, "Cargo.toml") and shutil.which("cargo-clippy")):
        return None
    denies = any(re.search(r"-D ?warnings|--deny[ =]warnings", text) for text in texts)
    return "cargo clippy --workspace --message-format short" + (" -- -D warnings" if denies else "")


def _make(files: Files, folder: str) -> str | None:
    return "make -k" if makefile_in(files, folder) and not files.has(folder, "CMakeLists.txt") else None


def _bare_compilers(files: Files, paths: Collection[str]) -> Iterator[str]:
    """For code that nothing in the project builds."""

    def loose(suffixes: Collection[str], builds: Sequence[str]) -> list[str]:
        own = (path for path in sorted(paths) if suffix_of(path) in suffixes and files.has("", path))
        return [path for path in own if not any(files.has(each, *builds) for each in upwards(posixpath.dirname(path)))]

    c_builds = ("CMakeLists.txt", "meson.build", "configure.ac", "setup.py", "binding.gyp", "go.mod", *MAKEFILES)
    for compiler, suffixes in (("cc", {".c"}), ("c++", {".cc", ".cpp", ".cxx"})):
        if (sources := loose(suffixes, c_builds)) and shutil.which(compiler):
            yield f"{compiler} -fsyntax-only -I. -Iinclude {shlex.join(f'./{path}' for path in sources)}"
    if shutil.which("go"):
        for folder in sorted({posixpath.dirname(path) for path in loose(GO, ["go.mod"])}):
            yield f"go vet {shlex.quote(f'./{folder}'.rstrip('/'))}/*.go"
    if loose({".java"} & JVM, _JVM_BUILDS) and shutil.which("javac"):
        yield """find . -name '*.java' -exec javac -d "$(mktemp -d)" {} +"""


_TOOLS: Sequence[tuple[frozenset[str], Sequence[Find]]] = (
    (
        PYTHON,
        (
            _python_tool("ruff", ("ruff.toml", ".ruff.toml"), lambda *_: "check --no-fix --output-format concise"),
            _python_tool("flake8", (".flake8",), lambda *_: "--extend-exclude .venv,venv,env"),
            _python_tool("mypy", ("mypy.ini", ".mypy.ini"), _mypy_targets),
            _python_tool("pyright", ("pyrightconfig.json",), lambda *_: ""),
        ),
    ),
    (
        JAVASCRIPT,
        (
            _script(*_TYPE_SCRIPTS),
            _node_tool("tsc", r"tsconfig\.json", _TYPE_SCRIPTS, "--noEmit --pretty false"),
            _script(*_LINT_SCRIPTS),
            _node_tool("eslint", r"eslint\.config\.\w+|\.eslintrc(\.\w+)?", _LINT_SCRIPTS, "."),
            _script("build"),
        ),
    ),
    (GO, (_go_vet, _golangci)),
    (RUST, (_clippy,)),
    (C, (_make,)),
)

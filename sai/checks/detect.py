"""Finding a project's check from a few files. Nothing is run."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from sai.core.decoding import read_text
from sai.core.policy import GENERATED_FOLDERS

MAX_FOLDERS = 100
MAX_TEST_FILES = 40
MAX_FILE_BYTES = 1_000_000
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_NOT_OURS = GENERATED_FOLDERS | {"env", "build", "dist", "target", "vendor", "third_party", "docs", "examples"}
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "manage.py")


def detect(root: Path, has_pytest: bool = True) -> str | None:
    """The command that runs the tests. Pass `has_pytest=False` once the sandbox has turned out to lack it."""
    other = _manifest_check(root)
    is_python = any((root / name).is_file() for name in _PYTHON_MANIFESTS)
    # Another language's project may keep Python tests for a tool of its own, somewhere deep.
    tests = _python_tests(root, depth=0 if other and not is_python else 3)
    return (_python_check(root, tests, has_pytest) if tests else None) or other


def small_text(path: Path) -> str:
    """Empty for what is absent, unreadable, huge or no plain file."""
    try:
        return read_text(path) if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else ""
    except OSError:
        return ""


def _manifest_check(root: Path) -> str | None:
    if (root / "package.json").is_file() and _has_test_script(small_text(root / "package.json")):
        locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
        managers = (name for lock, name in locks.items() if (root / lock).is_file() and shutil.which(name))
        return f"{next(managers, 'npm')} test"
    if (root / "Cargo.toml").is_file():
        return "cargo test --no-fail-fast"
    if (root / "go.mod").is_file():
        return "go test ./..."
    makefile = next(filter(None, (small_text(root / name) for name in MAKEFILES)), "")
    targets = " ".join(re.findall(r"^([\w ./-]+)::?(?![:=])", makefile, re.MULTILINE)).split()
    return next((f"make {target}" for target in ("test", "check", "tests") if target in targets), None)


def _has_test_script(package: str) -> bool:
    try:
        script = json.loads(package)["scripts"]["test"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
    return isinstance(script, str) and bool(script.strip()) and "no test specified" not in script


def _python_tests(root: Path, depth: int) -> dict[str, str]:
    """The text of some test files, from a bounded look that enters test folders first."""
    found: dict[str, str] = {}
    folders = [Path()]
    for _ in range(MAX_FOLDERS):
        if not folders or len(found) >= MAX_TEST_FILES:
            break
        folder = folders.pop(0)
        try:
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            path = folder / entry.name
            if not entry.is_dir(follow_symlinks=False):
                if len(found) < MAX_TEST_FILES and re.fullmatch(r"(test.*|.+_test)\.py", entry.name):
                    found[path.as_posix()] = small_text(root / path)
            elif entry.name.startswith(".") or entry.name in _NOT_OURS:
                continue
            elif {"test", "tests"} & set(path.parts):
                folders.insert(0, path)
            elif len(path.parts) <= depth:
                folders.append(path)
    return found


def _python_check(root: Path, files: dict[str, str], has_pytest: bool) -> str | None:
    def holding(pattern: str) -> list[str]:
        return [path for path, text in files.items() if re.search(pattern, text, re.MULTILINE)]

    python, pytest_installed = _interpreter(root)
    has_pytest &= pytest_installed
    search = ["src"] if (root / "src").is_dir() and not (root / "src/__init__.py").exists() else []
    tests = holding(r"^[ \t]*(async )?def test")
    cases = [path for path in holding(r"\bunittest\b|TestCase\b") if path in tests]
    functions = holding(r"^(async )?def test(?!_suite\b)|^class Test\w*(\(\))?:|^(import|from) pytest\b")
    scripts = [path for path in holding(r"^[ \t]*assert\b|exit\(") if path not in tests and _is_plainly_test(path)]
    if not has_pytest:
        self_running = set(holding(r"^if __name__\b|^test\w*\(")) - set(holding(r"pytest|unittest\.main"))
        scripts += [path for path in tests if path in self_running]
    for_pytest = [path for path in tests if path not in scripts and (path in functions or path not in cases)]

    if (root / "manage.py").is_file() and cases and not for_pytest:
        commands = ["manage.py test"]
    elif tests and (has_pytest or for_pytest):
        # Even without pytest: that it is missing is the honest answer, where unittest would pass these tests by.
        is_collected = any(re.fullmatch(r"(test_.*|.+_test)\.py", Path(path).name) for path in tests)
        commands = [shlex.join(["-m", "pytest", *([] if is_collected else tests)])]
    else:
        commands = _unittest_commands(root, [path for path in cases if path not in scripts])
        commands += map(shlex.quote, scripts)
        search += ["."] if any("/" in path for path in scripts) else []
    prefix = f"PYTHONPATH={':'.join(search)} " if search else ""
    return " && ".join(f"{prefix}{python} {command}" for command in commands) or None


def _is_plainly_test(path: str) -> bool:
    """Not `testing.py` or `testbed.py`, which are no scripts to run."""
    return bool(re.fullmatch(r"(tests?(_.*|\d*)|.+_test)\.py", Path(path).name))


def _unittest_commands(root: Path, cases: list[str]) -> list[str]:
    """Discovery enters only packages, so it must start again at each folder that lacks an `__init__.py`."""
    commands: dict[str, None] = {}
    for path in map(Path, cases):
        start = next(each for each in path.parents if each == Path() or not (root / each / "__init__.py").exists())
        options = ["-s", start.as_posix()] if start != Path() else []
        options += [] if path.name.startswith("test") else ["-p", "*_test.py"]
        commands[shlex.join(["-m", "unittest", *(["discover", *options] if options else [])])] = None
    return list(commands)


def _interpreter(root: Path) -> tuple[str, bool]:
    """The project's Python, else the one on PATH, and whether it appears to have pytest."""
    for name in (".venv", "venv", "env"):
        if (root / name / "pyvenv.cfg").is_file():
            inherits = "include-system-site-packages = true" in small_text(root / name / "pyvenv.cfg")
            return f"{name}/bin/python", inherits or any((root / name).glob("lib/*/site-packages/pytest"))
    return "python3", bool(shutil.which("pytest") or shutil.which("pytest-3"))

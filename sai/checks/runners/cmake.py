"""CMake and ctest."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.files import Files, join
from sai.checks.runners.base import Probe, Reading, Runner, Suite, any_of
from sai.checks.runners.junit import read_junit
from sai.checks.selection import Selection
from sai.code.languages import C

_BUILD_FOLDERS = ("build", "_build", "out", "cmake-build-debug")
_TEST_COMMAND = re.compile(
    r"^\s*(add_test|set_tests_properties|set_property(?=\s*\(\s*TEST))\s*\(([^)]*)\)", re.I | re.M
)
_WRAPPER = r"""
out=$SAI_RESULTS/out/cmake.$$ only=$(cat "$SAI_RESULTS/ctest-only")
leave_environment
exec "$real" --output-junit "$out" ${only:+-R "^($only)\$"} "$@"
"""


class CMake(Runner):
    """Through ctest's JUnit report, which needs CMake 3.21."""

    name = "cmake"
    languages = C
    manifests = ("CMakeLists.txt",)
    config = r"CMakeLists\.txt|[^/]+\.cmake|CMakePresets\.json"
    finds_tests = False
    selects_by = ("names",)

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not re.search(r"(?im)^\s*project\s*\(", files.text(folder, "CMakeLists.txt")):
            return None
        build = shlex.quote(_build_folder(files, folder))
        steps = f"cmake -S . -B {build}", f"cmake --build {build} -j {os.cpu_count()}", f"ctest --test-dir {build}"
        return Suite(" && ".join(steps), folder, self, members=("**",))

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        """A new `add_test` is only one more test."""
        before, after = _test_commands(old), _test_commands(new)
        return bool(before - after) or any(command != "add_test" for command, _ in after - before)

    @override
    def probe(self, only: Selection) -> Probe:
        return Probe({"ctest-only": any_of(only.names)}, {"ctest": _WRAPPER})

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        return read_junit(text, reading)


def _build_folder(files: Files, folder: str) -> str:
    """The user's own, with their options and what is already compiled, if it was configured for this place."""
    source = f"CMAKE_HOME_DIRECTORY:INTERNAL={files.root / folder}\n"
    configured = (name for name in _BUILD_FOLDERS if source in files.text(join(folder, name), "CMakeCache.txt"))
    return next(configured, "build/sai")


def _test_commands(text: str) -> set[tuple[str, str]]:
    return {(command.lower(), " ".join(words.split())) for command, words in _TEST_COMMAND.findall(text)}


RUNNER = CMake()

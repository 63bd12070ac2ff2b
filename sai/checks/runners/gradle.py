"""Gradle."""

import re
from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.files import Files
from sai.checks.runners.base import Probe, Reading, Runner, Suite
from sai.checks.runners.junit import read_collected
from sai.checks.selection import Selection
from sai.code.languages import JVM

_STEERING = re.compile(r".*\b(?:enableAssertions|systemProperty|jvmArgs)\b.*")


class Gradle(Runner):
    """Through its JUnit reports."""

    name = "gradle"
    languages = JVM
    manifests = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
    config = r"[^/]+\.gradle(\.kts)?|gradle\.properties"
    finds_tests = False

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not files.has(folder, *self.manifests):
            return None
        program = "./gradlew" if files.has(folder, "gradlew") else "gradle"
        # Without `cleanTest`, tests that are up to date write no report.
        return Suite(f"{program} --offline --no-daemon --continue cleanTest test", folder, self, members=("**",))

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        return _STEERING.findall(old) != _STEERING.findall(new)

    @override
    def probe(self, only: Selection) -> Probe:
        return Probe(reports="*/build/test-results/*TEST-*.xml")

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        return read_collected(text, reading, "build")


RUNNER = Gradle()

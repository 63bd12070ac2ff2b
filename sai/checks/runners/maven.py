"""Maven."""

import re
import shlex
import shutil
from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.files import Files
from sai.checks.runners.base import Probe, Reading, Runner, Suite
from sai.checks.runners.junit import read_collected
from sai.checks.selection import Selection
from sai.code.languages import JVM

_SUREFIRE = re.compile(r"maven-surefire-plugin.*?</plugin>|<argLine>.*?</argLine>", re.DOTALL)
# Without the first option, a module whose tests fail keeps those that depend on it from being tested.
_WRAPPER = 'options=($(cat "$SAI_RESULTS/maven-options"))\nexec "$real" "${options[@]}" "$@"'


class Maven(Runner):
    """Through Surefire's reports."""

    name = "maven"
    languages = JVM
    manifests = ("pom.xml",)
    config = r"pom\.xml|\.mvn/\w+\.config|junit-platform\.properties"
    finds_tests = False
    selects_by = ("names",)

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not files.has(folder, "pom.xml"):
            return None
        program = "./mvnw" if files.has(folder, "mvnw") and not shutil.which("mvn") else "mvn"
        return Suite(shlex.join([program, "-B", "--offline", "test"]), folder, self, members=("**",))

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        return _SUREFIRE.findall(old) != _SUREFIRE.findall(new) if path.endswith("pom.xml") else old != new

    @override
    def probe(self, only: Selection) -> Probe:
        options = ["-Dmaven.test.failure.ignore=true"]
        if only.names and all(map(str.isidentifier, only.names)):
            options.append(f"-Dtest=#{'+'.join(only.names)}")
            options += ["-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"]
        reports = "*/target/*-reports/TEST-*.xml"
        return Probe({"maven-options": " ".join(options)}, {"mvn": _WRAPPER}, reports=reports)

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        return read_collected(text, reading, "target")


RUNNER = Maven()

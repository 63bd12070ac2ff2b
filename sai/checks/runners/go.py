"""go test."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import override

from sai.checks.cases import Case, Status
from sai.checks.files import Files, join
from sai.checks.runners.base import Probe, Reading, Runner, Suite, any_of, json_lines
from sai.checks.selection import Selection
from sai.code.languages import GO

_STATUSES: Mapping[str, Status] = {"run": "unfinished", "pass": "passed", "fail": "failed", "skip": "skipped"}
_FRAMING = re.compile(r"\s*(=== |--- )|(FAIL|PASS|ok)\b|exit status")
_WRAPPER = r"""
[[ $1 == test ]] || exec "$real" "$@"
out=$SAI_RESULTS/out/go.$$ only=$(cat "$SAI_RESULTS/go-only")
shift
packages=()
while IFS= read -r place; do
    [[ $place != *.go ]] || place=${place%/*}
    [[ -d $place && $place/ == "$(pwd -P)"/* ]] && packages+=("$place")
done < "$SAI_RESULTS/places"
[[ ${#packages[@]} = 0 || ${!#} != ./... ]] || set -- "${@:1:$#-1}" "${packages[@]}"
leave_environment
"$real" list -m -f 'module {{.Path}} {{.Dir}}' > "$out" 2>/dev/null
as_text() { sed -e '/^{/!b' -e '/"Output":"/!d' -e 's/.*"Output":"\(.*\)".*/\1/' -e 's/\\n$//' -e 's/\\t/ /g'; }
[[ " $* " != *" -json "* ]] || as_text() { cat; }
"$real" test -json ${only:+-run "^($only)\$"} "$@" 2>&1 | tee -a "$out" | as_text
"""


class Go(Runner):
    """Through `go test -json`."""

    name = "go"
    languages = GO
    manifests = ("go.mod",)
    config = r"go\.(mod|work)"
    finds_tests = False
    selects_by = ("names", "places")

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        return Suite("go test ./...", folder, self) if files.has(folder, "go.mod") else None

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        return False

    @override
    def probe(self, only: Selection) -> Probe:
        return Probe({"go-only": any_of(only.names)}, {"go": _WRAPPER})

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        statuses: dict[tuple[str, str], Status] = {}
        printed: dict[tuple[str, str], list[str]] = defaultdict(list)
        # Before Go 1.24, a package that does not build is reported outside the JSON.
        building = [line + "\n" for line in text.split("\n") if line and not line.startswith(("{", "module "))]
        for package in re.findall(r"^FAIL\t(\S+) \[\w+ failed\]", text, re.MULTILINE):
            statuses[package, ""] = "failed"
        for event in json_lines(text):
            key = event.get("Package", ""), event.get("Test", "")
            if event["Action"] in _STATUSES:
                statuses[key] = _STATUSES[event["Action"]]
            elif not _FRAMING.match(output := event.get("Output", "")):
                (building if event["Action"] == "build-output" else printed[key]).append(output)
        modules = dict(re.findall(r"^module (\S+) (.+)", text, re.MULTILINE))
        red = {package for (package, test), status in statuses.items() if test and status in ("failed", "unfinished")}
        for (package, test), status in statuses.items():
            folder, message = _folder_of(package, modules, reading), "".join(printed[package, test])
            if test:
                yield _case(package, test, status, folder, message, reading.files)
            elif status == "failed" and package not in red:
                yield Case(package, "unloaded", folder, message=message or "".join(building))


def _folder_of(package: str, modules: Mapping[str, str], reading: Reading) -> str:
    module = max((each for each in modules if f"{package}/".startswith(f"{each}/")), key=len, default=None)
    return reading.relative(modules[module] + package[len(module) :]) if module else reading.folder


def _case(package: str, test: str, status: Status, folder: str, message: str, files: Files) -> Case:
    name = test.partition("/")[0]
    if status in ("passed", "skipped"):
        message = ""
    else:
        # Go gives only a file's name, and only the line that reported the failure, which may be a helper's.
        message = re.sub(r"(?m)^\s+(\w[\w.-]*\.go:\d+:)", lambda found: join(folder, found[1]), message)
        message += _definition(name, folder, files)
    return Case(f"{package}.{test}", status, folder, name, message, test[len(name) :])


def _definition(name: str, folder: str, files: Files) -> str:
    for file in files.names(folder):
        text = files.text(folder, file) if file.endswith("_test.go") else ""
        if (at := text.find(f"func {name}(")) >= 0:
            line = text.count("\n", 0, at) + 1
            return f"{join(folder, file)}:{line}: in {name}"
    return ""


RUNNER = Go()

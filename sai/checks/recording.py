"""The private folder through which one run's probes go in, and its results come out."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from sai.checks.cases import Case, merged
from sai.checks.files import Files
from sai.checks.runners import all_runners
from sai.checks.runners.base import Reading, Runner, Suite
from sai.checks.runners.junit import read_junit
from sai.checks.selection import Selection
from sai.core.decoding import decode
from sai.workspace.tree import Tree

MAX_RESULT_BYTES = 500_000_000
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_NAMED = "junit"
# A wrapper stands in for a program. `leave_environment` keeps a runner that a test starts from being recorded too.
_WRAPPER = """\
#!/usr/bin/env bash
set -o pipefail
others=:$PATH; others=${{others//":${{0%/*}}"/}}; others=${{others#:}}
real=$(PATH=$others command -v {program})
[ -n "$SAI_RESULTS" ] || exec "$real" "$@"
leave_environment() {{ PATH=$others; unset SAI_RESULTS; }}
{body}
"""
_COLLECT = """\
find . -name node_modules -prune -o -name .git -prune -o \\( {paths} \\) -newer "$SAI_RESULTS/start" -print0 |
    while IFS= read -r -d '' report; do
        {naming}
        {{ echo "$report"; cat "$report"; }} > "$SAI_RESULTS/out/$name.$((++copied))"
    done"""


class Results(NamedTuple):
    """What a run recorded."""

    cases: dict[str, Case]
    runners: frozenset[Runner]
    """Those that started, whether or not they ran a test."""
    root: str
    """The project's path, as the run saw it."""
    problem: str = ""


class Recording:
    """`tmp` is the sandbox's folder for temporary files, which commands know as `inside` and can write in."""

    def __init__(self, tmp: Path, inside: str, suite: Suite, only: Selection) -> None:
        self.suite = suite
        self.only = only
        self._tree = Tree(tmp)
        self._name = f"sai-check-{os.urandom(8).hex()}"
        self._inside = f"{inside}/{self._name}"
        self._runners = _runners_of(suite) if suite.has_tests and not suite.junit else ()
        self._probes = [runner.probe(only) for runner in self._runners]

    def open(self) -> None:
        """Write the probes."""
        files = {path: text for probe in self._probes for path, text in probe.files.items()}
        for probe in self._probes:
            for program, body in probe.wrappers.items():
                files[f"wrappers/{program}"] = _WRAPPER.format(program=program, body=body)
        # Each step starts from an open folder, so that no link which a running job makes is followed.
        with ExitStack() as stack:

            def make(name: str, parent: int) -> int:
                os.mkdir(name, 0o700, dir_fd=parent)
                folder = os.open(name, _FOLDER, dir_fd=parent)
                stack.callback(os.close, folder)
                return folder

            tmp = os.open(self._tree.root, _FOLDER)
            stack.callback(os.close, tmp)
            top = make(self._name, tmp)
            folders = {name: make(name, top) for name in {"bin", "out", *map(os.path.dirname, files)} - {""}}
            for path, text in files.items():
                folder, name = os.path.split(path)
                with open(os.open(name, _NEW_FILE, 0o700, dir_fd=folders.get(folder, top)), "wb") as file:
                    file.write(text.encode(errors="replace"))

    def close(self) -> None:
        """Delete the folder."""
        shutil.rmtree(self._tree.root / self._name, ignore_errors=True)

    @property
    def before(self) -> str:
        """Bash to run first. Only a program that exists gets a wrapper, so a missing one is still found missing."""
        programs = " ".join(sorted({program for probe in self._probes for program in probe.wrappers}))
        steps = [
            f'export SAI_RESULTS={shlex.quote(self._inside)}; pwd -P > "$SAI_RESULTS/start"',
            f'for each in {shlex.join(self.only.places)}; do echo "$(pwd -P)/$each"; done > "$SAI_RESULTS/places"',
            f"found=(); for each in {programs}; do",
            '    ! command -v $each >/dev/null || found+=("$SAI_RESULTS/wrappers/$each")',
            "done",
            '[ ${#found[@]} = 0 ] || { ln -s "${found[@]}" "$SAI_RESULTS/bin"; PATH=$SAI_RESULTS/bin:$PATH; }',
            f"cd {shlex.quote('./' + self.suite.folder)} || exit",
        ]
        if self.suite.junit:  # A report that an earlier run left must not pass for this one's.
            steps.append("sleep 0.02")
        return "\n".join([*steps, *dict.fromkeys(probe.before for probe in self._probes)])

    @property
    def command(self) -> str:
        """The suite's own, as it must be run."""
        command = self.suite.command
        for runner in self._runners:
            command = runner.adapt(command)
        return command

    @property
    def after(self) -> str:
        """Bash to run last, since what the check wrote in the project is thrown away."""
        if self.suite.junit:
            return _collecting({_NAMED: "./" + self.suite.junit.removeprefix("./").replace("**/", "*")})
        probes = zip(self._runners, self._probes, strict=True)
        return _collecting({runner.name: probe.reports for runner, probe in probes if probe.reports})

    def read(self, files: Files) -> Results:
        """What the run left."""
        root = str(files.root)
        with suppress(OSError):
            root = self._text("start").strip() or root
        reading = Reading(files, root, self.suite.folder)
        by_name = {runner.name: runner for runner in self._runners}
        cases: list[Case] = []
        started = set()
        for name in self._result_files():
            kind = name.partition(".")[0]
            try:
                if kind == _NAMED:
                    cases += read_junit(self._text(f"out/{name}").partition("\n")[2], reading)
                elif kind in by_name:
                    started.add(by_name[kind])
                    text = self._text(f"out/{name}")
                    cases += by_name[kind].read(text, reading) if text.strip() else ()
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                return Results({}, frozenset(started), root, f"its {kind} results cannot be read: {error}")
        return Results(merged(cases), frozenset(started), root)

    def _result_files(self) -> Iterator[str]:
        for _, entries in self._tree.walk(lambda _: False, f"{self._name}/out"):
            yield from sorted(entry.name for entry in entries)

    def _text(self, path: str) -> str:
        return decode(self._tree.read(f"{self._name}/{path}", MAX_RESULT_BYTES)[0])[0]


def _collecting(patterns: Mapping[str, str]) -> str:
    """Bash that copies each runner's new reports to its results. One search serves all, as a large tree is slow."""
    quoted = {name: shlex.quote(pattern) for name, pattern in patterns.items()}
    paths = " -o ".join(f"-path {pattern}" for pattern in quoted.values())
    naming = "; ".join(f"glob={pattern}; [[ $report != $glob ]] || name={name}" for name, pattern in quoted.items())
    return _COLLECT.format(paths=paths, naming=naming) if patterns else ""


def _runners_of(suite: Suite) -> Sequence[Runner]:
    """A command of the user's, or a Makefile, may start any of them."""
    own = suite.runner
    if not own or own.starts_any:
        return all_runners()
    return [runner for runner in all_runners() if runner is own or runner.name in own.helpers]

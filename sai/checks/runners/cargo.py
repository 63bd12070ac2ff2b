"""cargo test."""

import re
from collections.abc import Iterator, Mapping
from typing import override

from sai.checks.cases import Case, Status
from sai.checks.files import Files
from sai.checks.runners.base import Probe, Reading, Runner, Suite
from sai.checks.selection import Selection
from sai.code.languages import RUST

_STATUSES: Mapping[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET = re.compile(
    r"""
    ^\ +Running\ .*[/\\](\w+)-[0-9a-f]+\)$   # Running unittests src/lib.rs (target/debug/deps/calc-1a2b)
    | ^\ +Doc-tests\ (\S+)$
    """,
    re.VERBOSE | re.MULTILINE,
)
_TEST = re.compile(r"^test (.+?)(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)?", re.MULTILINE)
_PRINTED = re.compile(r"^---- (.+?) stdout ----\n(.*?)(?=^---- |^failures:$|\Z)", re.MULTILINE | re.DOTALL)
_STEERING = re.compile(
    r"\A\[profile\.test|^(?:test|doctest|autotests|harness|debug-assertions|overflow-checks) *=", re.MULTILINE
)
_WRAPPER = r"""
[[ $1 == test || $1 == t ]] || exec "$real" "$@"
out=$SAI_RESULTS/out/cargo.$$
shift; leave_environment
options=()
for each; do [[ $each =~ ^(-q|--quiet|--no-fail-fast|--no-?capture)$ ]] || options+=("$each"); done
CARGO_TERM_QUIET=false CARGO_TERM_COLOR=never "$real" test --no-fail-fast "${options[@]}" 2>&1 | tee "$out"
"""


class Cargo(Runner):
    """Stable Rust has no JSON for tests, so this holds the harness to its one-line form, and reads that."""

    name = "cargo"
    languages = RUST
    manifests = ("Cargo.toml",)
    config = r"Cargo\.toml|\.cargo/config(\.toml)?"
    finds_tests = False

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not files.has(folder, "Cargo.toml"):
            return None
        if re.search(r"^\[workspace\]", files.text(folder, "Cargo.toml"), re.MULTILINE):
            return Suite("cargo test --workspace --no-fail-fast", folder, self, members=("**",))
        return Suite("cargo test --no-fail-fast", folder, self)

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        return _steering(old) != _steering(new) if path.endswith("Cargo.toml") else old != new

    @override
    def probe(self, only: Selection) -> Probe:
        return Probe(wrappers={"cargo": _WRAPPER})

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        _, *pieces = _TARGET.split(text)
        for binary, documented, output in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            target, printed = binary or documented, dict(_PRINTED.findall(output))
            is_finished = "\ntest result: " in output
            for title, word in _TEST.findall(output):
                # What a test's child prints can come between a test's name and its outcome.
                late: Status = "passed" if is_finished else "unfinished"
                if title in printed:
                    late = "failed"
                path = re.sub(r" \(line \d+\)", "", title)
                name = path.rpartition("::")[2] if binary else path
                message = printed.get(title, "").strip()
                yield Case(f"{target}::{path}", _STATUSES.get(word, late), reading.folder, name, message)
            if "process didn't exit successfully" in output and not is_finished:
                yield Case(target, "failed", reading.folder, message=output[-2000:])


def _steering(text: str) -> list[list[str]]:
    sections = re.split(r"^(?=\[)", text, flags=re.MULTILINE)
    return [section.split() for section in sections if _STEERING.search(section)]


RUNNER = Cargo()

"""What earlier requests have learnt of a project's suites: how long each takes, and on which files it last passed."""

import hashlib
import json
import os
import posixpath
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sai.checks.cases import Case
from sai.checks.files import Files
from sai.checks.run import CheckRun
from sai.checks.runners import all_runners
from sai.checks.runners.base import Suite
from sai.code.languages import is_code, is_prose, suffix_of
from sai.code.test_files import is_test_path
from sai.core.places import cache_folder, project_key
from sai.sandbox.sandbox import Sandbox
from sai.workspace.workspace import Workspace
lazy from sai.sandbox.neighbours import path_dependencies, workspace_of
lazy from sai.workspace.ignore import Ignore
lazy from sai.workspace.kinds import Kinds

VERSION = 1
QUICK_SECONDS = 5.0
"""A suite that takes less is simply run whole, each time."""
FRESH_SECONDS = 15 * 60
"""What lies outside the project cannot all be watched, so a pass does not stand for long."""
_OF_THE_SHELL = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})


class _Circumstances(NamedTuple):
    digest: str
    """Of all that a run may depend on, apart from the documentation."""
    documents: dict[str, str]
    latest_change: int


class EarlierRuns:
    """Kept in sai's cache folder, which no command can reach. A record that cannot be read counts as none."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox) -> None:
        self.workspace = workspace
        self.sandbox = sandbox
        self._records: dict[Suite, dict[str, Any]] = {}

    def seconds_of(self, suite: Suite) -> float | None:
        """How long its last whole run took."""
        seconds = self._record(suite).get("seconds")
        return seconds if isinstance(seconds, float) else None

    def is_quick(self, suite: Suite) -> bool:
        """Whether all of its tests are known to take so little time that choosing among them gains nothing."""
        seconds = self.seconds_of(suite)
        return seconds is not None and seconds < QUICK_SECONDS

    def keep(self, run: CheckRun, started: int | None, dependencies: Sequence[int]) -> None:
        """Note a whole run. `started` is None unless it was of the files that are on disk."""
        record = self._record(run.suite) | {"version": VERSION, "seconds": round(float(run.seconds), 2)}
        if started is not None:
            record.pop("pass", None)
        if started is not None and run.passed and run.seconds >= QUICK_SECONDS and self.may_be_reused(run):
            now = self._circumstances(dependencies)
            if now.latest_change < started:
                runners = [runner.name for runner in run.runners]
                cases = [case._replace(message="") for case in run.cases.values()]
                record["pass"] = [time.time(), now.digest, now.documents, runners, cases]
        self._records[run.suite] = record
        with suppress(OSError):
            self._file(run.suite).write_text(json.dumps(record))

    def pass_of(self, suite: Suite, dependencies: Sequence[int]) -> CheckRun | None:
        """Its last run, if that passed and would do so again. Documentation that nothing reads may have changed."""
        try:
            moment, digest, documents, runners, rows = self._record(suite)["pass"]
            cases = {row[0]: Case(*row) for row in rows}
            is_fresh = 0 <= time.time() - moment < FRESH_SECONDS
        except LookupError, TypeError, ValueError:
            return None
        started = frozenset(runner for runner in all_runners() if runner.name in runners)
        run = CheckRun(suite, cases, seconds=self.seconds_of(suite) or 0, runners=started, is_recalled=True)
        if not (is_fresh and self.may_be_reused(run)):
            return None
        now = self._circumstances(dependencies)
        edited = {path for path, _ in now.documents.items() ^ documents.items()}
        if now.digest != digest:
            return None
        return None if edited and self._may_read(run, edited) else run

    def may_be_reused(self, run: CheckRun) -> bool:
        """Not if it must leave a report, or can read a service or other source code, whose changes would go unseen."""
        root, grants = self.workspace.root, self.sandbox.policy.grants
        if self.workspace.reports or run.obstacles or not self.sandbox.enabled:
            return False
        return not (grants.of("services") or grants.of("hosts") or workspace_of(root) or path_dependencies(root, None))

    def _may_read(self, run: CheckRun, documents: Collection[str]) -> bool:
        """Whether tests lie in documentation, or any code names one of these files, or a test goes through them."""
        if not run.runners or any(is_prose(case.place) for case in run.cases.values()):
            return True
        names = {posixpath.basename(path) for path in documents}
        patterns = {f"*{suffix_of(path)}" for path in documents if suffix_of(path)}
        patterns |= {f"{quote}{path.partition('/')[0]}" for path in documents if "/" in path for quote in "\"'/"}
        files = Files(self.workspace.root)
        for path in filter(is_code, self.workspace.files()):
            clues, text = (names | patterns if is_test_path(path) else names), files.text(path)
            if any(clue in text for clue in clues):
                return True
        return False

    def _circumstances(self, dependencies: Sequence[int]) -> _Circumstances:
        """Ignored files count too. Installed packages are known only by the times of their folders."""
        policy, tree = self.sandbox.policy, self.workspace.tree
        kinds = Kinds(policy, Ignore(tree))
        variables = sorted(item for item in os.environ.items() if item[0] not in _OF_THE_SHELL)
        rights = (
            policy.readable,
            policy.hidden,
            policy.allowed_secrets,
            policy.grants.of("env"),
            policy.grants.of("read"),
        )
        facts = [repr((variables, rights, dependencies, _installed_on_path()))]
        documents, latest = {}, 0
        for prefix, entries in tree.walk(lambda folder: kinds.of_folder(folder) in ("source", "output")):
            for entry in entries:
                with suppress(FileNotFoundError):
                    if not entry.is_dir(follow_symlinks=False):
                        path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
                        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                        latest = max(latest, status.st_ctime_ns)
                        if _is_documentation(path):
                            documents[path] = stamp
                        else:
                            facts.append(f"{path} {stamp}")
        digest = hashlib.sha256("\0".join(sorted(facts)).encode(errors="replace")).hexdigest()
        return _Circumstances(digest, documents, latest)

    def _record(self, suite: Suite) -> dict[str, Any]:
        if suite not in self._records:
            self._records[suite] = {}
            with suppress(OSError, ValueError, AttributeError):
                record = json.loads(self._file(suite).read_bytes())
                self._records[suite] = record if record.get("version") == VERSION else {}
        return self._records[suite]

    def _file(self, suite: Suite) -> Path:
        name = hashlib.sha256(f"{suite}\0{suite.junit}".encode(errors="replace")).hexdigest()[:16]
        return cache_folder("checks", project_key(self.workspace.root)) / f"{name}.json"


def _is_documentation(path: str) -> bool:
    """Prose among the source may be a template or a prompt, which the program reads without naming it."""
    return is_prose(path) and ("/" not in path or path.startswith(("doc/", "docs/")))


def _installed_on_path() -> list[int]:
    """These times change when a program, or a package of a Python outside the project, is installed."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    folders += [found for folder in folders for found in folder.parent.glob("lib/python*/*-packages")]
    return [folder.stat().st_mtime_ns for folder in folders if os.path.isdir(folder)]

"""Finding each part of a repository, its suites, and which of them a change can affect. Nothing is run."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

lazy from pathspec import GitIgnoreSpec

from sai.checks.files import Files, is_within, join, upwards
from sai.checks.runners import all_runners
from sai.checks.runners.base import Runner, Suite
from sai.code.languages import C, is_code, is_prose, suffix_of
from sai.code.test_files import is_test_path

MAX_DEPTH = 4
MAX_FOLDERS = 600
_OWN_NAME = re.compile(r'(?:"name":\s*"|^name\s*=\s*"|^module )([^\s"]+)', re.MULTILINE)  # JSON, TOML, go.mod


class Parts:
    """The search is bounded, but always takes in the folders that hold `paths`."""

    def __init__(self, files: Files, paths: Iterable[str] = ()) -> None:
        self.files = files
        self._manifests = {name for runner in all_runners() for name in runner.manifests}
        self._dependents: dict[str, set[str]] = {}
        holders = {folder for path in paths for folder in upwards(posixpath.dirname(path))}
        candidates = {*self._searched(), *(folder for folder in holders if not _is_test_data(folder))}
        self.folders = sorted(folder for folder in candidates if not folder or self._manifests_in(folder))
        self.suites: list[Suite] = []
        """Outermost first."""
        for folder in self.folders:
            self.suites += self._suites_in(folder)

    def add_suites_of(self, later: Parts) -> list[Suite]:
        """Take in the suites for a folder and language that had none, and return them."""
        known = {(suite.folder, suite.runner and suite.runner.languages) for suite in self.suites}
        new = [suite for suite in later.suites if (suite.folder, suite.runner and suite.runner.languages) not in known]
        self.suites = sorted([*self.suites, *new], key=lambda suite: suite.folder)
        return new

    def whole(self) -> list[Suite]:
        """The suites that together test everything once."""
        own = [suite for suite in self.suites if not _is_catch_all(suite)]
        fanning = [suite for suite in own if suite.fans_out]
        own = [suite for suite in own if not any(is_member(suite.folder, root) for root in fanning)]
        # A Makefile mostly starts the runner that was found anyway. Beside CMake, it is a second build.
        others = [suite for suite in own if not _tests(suite, ".c")]
        spare = [suite for suite in self.suites if _is_catch_all(suite)]
        return own + [suite for suite in spare if not any(is_within(each.folder, suite.folder) for each in others)]

    def affected_by(self, paths: Collection[str]) -> list[Suite]:
        """The suites of the parts that hold these files, and of the parts that depend on those."""
        found = {suite for path in paths for suite in self.suites_for(path)}
        fanning = [suite for suite in found if suite.fans_out]
        found -= {suite for suite in found if any(is_member(suite.folder, root) for root in fanning)}
        return [suite for suite in self.suites if suite in found]

    def suites_for(self, path: str) -> list[Suite]:
        """Those that could notice a change to this one file."""
        around = [suite for suite in self.suites if is_within(path, suite.folder)]
        own = [suite for suite in around if not _is_catch_all(suite)]
        if is_code(path):
            own = [suite for suite in own if _tests(suite, suffix_of(path))]
        nearest = [suite for suite in own if suite.folder == own[-1].folder]
        # The root of a workspace may have tests of its own for a member.
        roots = [suite for suite in own if nearest and is_member(nearest[0].folder, suite) and not suite.fans_out]
        dependents = () if is_prose(path) else self.dependents_of(path)
        found = [*nearest, *roots, *(each for each in self.suites if each.folder in dependents and _is_plain(each))]
        if not found or suffix_of(path) in C:
            found += [suite for suite in around if _is_catch_all(suite)][-1:]
        # Data that no part holds, such as a shared schema, may be read by any.
        return found if found or is_code(path) or is_prose(path) else self.whole()

    def dependents_of(self, path: str) -> set[str]:
        """The other parts whose manifests lead, directly or not, to the part that holds `path`."""
        home = max((folder for folder in self.folders if is_within(path, folder)), key=len)
        if home not in self._dependents:
            found, queue = {home}, [home]
            while queue:
                mention = self._mention_of(queue.pop())
                users = [
                    each for each in self.folders if each not in found and mention.search(self._manifest_text(each))
                ]
                found.update(users)
                queue += users
            self._dependents[home] = found - {home}
        return self._dependents[home]

    def _searched(self) -> Iterator[str]:
        queue = [""]
        for folder in queue:
            yield folder
            if folder.count("/") < MAX_DEPTH - 1:
                inner = [each for each in self.files.folders(folder) if not _is_test_data(each)]
                queue += inner[: MAX_FOLDERS - len(queue)]

    def _suites_in(self, folder: str) -> Iterator[Suite]:
        taken: set[frozenset[str]] = set()
        for runner in all_runners():
            if runner.languages in taken or (folder and not runner.is_part(self.files, folder)):
                continue
            if self._is_tested_from_above(folder, runner):
                continue
            if suite := runner.detect(self.files, folder):
                taken.add(runner.languages)
                yield suite

    def _is_tested_from_above(self, folder: str, runner: Runner) -> bool:
        """As a module is by the top of a Maven build."""
        spanning = (suite for suite in self.suites if suite.runner is runner and suite.members == ("**",))
        return any(is_within(folder, suite.folder) for suite in spanning)

    def _manifests_in(self, folder: str) -> list[str]:
        return sorted(self._manifests.intersection(self.files.names(folder)))

    def _manifest_text(self, folder: str) -> str:
        names = (name for name in self._manifests_in(folder) if not name.lower().endswith("makefile"))
        return "\n".join(self.files.text(folder, name) for name in names)

    def _mention_of(self, folder: str) -> re.Pattern[str]:
        """Its package's name, or a path to it."""
        names = [
            found[1]
            for name in self._manifests_in(folder)
            if (found := _OWN_NAME.search(self.files.text(folder, name)))
        ]
        forms = [rf"(?<![\w@/.-]){re.escape(name)}" for name in names]
        if folder:
            forms.append(rf"\./(?:[\w.-]+/)*{re.escape(posixpath.basename(folder))}")
        return re.compile(rf"(?:{'|'.join(forms) or '(?!)'})(?![\w-])")


def is_member(folder: str, root: Suite) -> bool:
    """Whether `folder` belongs to the workspace that this suite is the root of."""
    globs = (join(root.folder, glob) for glob in root.members)
    return folder != root.folder and not _is_catch_all(root) and any(fnmatchcase(folder, glob) for glob in globs)


def listed_for(suites: Sequence[Suite], paths: Collection[str]) -> list[Suite]:
    """Of the checks that the user listed, those whose `paths` match a file, or that have none."""
    return [each for each in suites if not each.paths or any(GitIgnoreSpec.from_lines(each.paths).match_files(paths))]


def _is_catch_all(suite: Suite) -> bool:
    return bool(suite.runner and suite.runner.starts_any)


def _is_plain(suite: Suite) -> bool:
    return not (suite.fans_out or _is_catch_all(suite))


def _tests(suite: Suite, suffix: str) -> bool:
    return bool(suite.runner and suffix in suite.runner.languages)


def _is_test_data(folder: str) -> bool:
    """A manifest in there belongs to a fixture."""
    return bool(folder) and (is_test_path(f"{folder}/_") or "/fixtures/" in f"/{folder}/")

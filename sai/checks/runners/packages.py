"""What the runners for JavaScript share: package.json, its package manager, and the hook that adds a reporter."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, override

lazy import yaml

from sai.checks.cases import Case, Status
from sai.checks.files import Files, upwards
from sai.checks.runners.base import Probe, Reading, Runner, Suite, any_of, json_lines
from sai.checks.selection import Selection
from sai.code.languages import JAVASCRIPT

_LOCKS = {"pnpm-lock.yaml": "pnpm", "pnpm-workspace.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}
_OUTSIDE = ("..", "../..", "../../..")
_RUNNER_KEYS = ("jest", "mocha", "ava", "vitest", "config")
_FAN_OUT = re.compile(r"(pnpm|npm|yarn) [^&;|]*(-r|--recursive|--workspaces|-ws|foreach)\b[^&;|]*")
_JEST_STATUSES: Mapping[str, Status] = {"passed": "passed", "failed": "failed"}

_ADD_HOOK = 'export NODE_OPTIONS="--require \\"$SAI_RESULTS/node/hook.cjs\\" $NODE_OPTIONS"'
# A script may set NODE_OPTIONS for itself, and so drop the hook.
_WRAPPER = f'[[ $NODE_OPTIONS == *"$SAI_RESULTS"* ]] || {_ADD_HOOK}\nexec "$real" "$@"'
_HOOK = r"""
const fs = require('fs'), path = require('path'), results = path.dirname(__dirname);
const given = [...process.argv];
const sai = {
  program: process.argv[1] || '',
  only: fs.readFileSync(path.join(__dirname, 'only'), 'utf8'),
  places: fs.readFileSync(path.join(results, 'places'), 'utf8').split('\n').filter(Boolean),
  output: (runner) => path.join(results, 'out', `${runner}.${process.pid}`),
  // A test may start a runner of its own, whose results are not the project's.
  leaveEnvironment() {
    delete process.env.SAI_RESULTS;
    process.env.PATH = process.env.PATH.split(':').filter((each) => !each.startsWith(results)).join(':');
    process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(`--require "${__filename}"`, '').trim();
  },
  // Tests that run in the runner's own process may read its arguments.
  restoreOptions: () => process.argv.splice(0, Infinity, ...given),
  addOptions(...options) {
    const end = process.argv.indexOf('--');
    process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
    this.leaveEnvironment();
  },
};
module.exports = sai;
for (const name of fs.readdirSync(__dirname).filter((each) => each.endsWith('.start.cjs'))) {
  if (process.env.SAI_RESULTS) require(path.join(__dirname, name))(sai);
}
"""


class PackageRunner(Runner):
    """Every node process loads a hook, and the one that turns out to be this runner gets a reporter."""

    languages = JAVASCRIPT
    manifests = ("package.json",)
    selects_by = ("names", "places")
    start = ""
    """JavaScript that runs first in each node process, with the hook's `sai` in scope."""
    reporter = ""
    """A module that `start` can name as `reporter`."""

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        return None  # The node runner detects the `test` script, whichever runner that starts.

    @override
    def probe(self, only: Selection) -> Probe:
        reporter = f"const reporter = __dirname + '/{self.name}.reporter.cjs';"
        files = {
            "node/hook.cjs": _HOOK,
            "node/only": any_of(only.names),
            f"node/{self.name}.start.cjs": f"{reporter}\nmodule.exports = (sai) => {{{self.start}}};",
            f"node/{self.name}.reporter.cjs": self.reporter,
        }
        # pnpm would stop at the first member that fails, and an old failure would hide a new one.
        return Probe(files, {"node": _WRAPPER}, f"{_ADD_HOOK} npm_config_bail=false pnpm_config_bail=false")

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        for record in json_lines(text):
            yield case_of(reading.relative(record["file"]), record["titles"], record["status"], record["message"])


def case_of(place: str, titles: Sequence[str], status: Status, message: str) -> Case:
    """`titles` run from the outermost `describe` to the test. With none, it stands for the file."""
    return Case(" > ".join(filter(None, [place, *titles])), status, place, titles[-1] if titles else "", message)


def read_jest_json(text: str, reading: Reading) -> Iterator[Case]:
    """The report of `jest --json`, which vitest writes too."""
    for file in json.loads(text)["testResults"]:
        place, tests = reading.relative(file["name"]), file["assertionResults"]
        for test in tests:
            status = _JEST_STATUSES.get(test["status"], "skipped")
            message = "\n".join(filter(None, test.get("failureMessages") or ()))
            yield case_of(place, [*test["ancestorTitles"], test["title"]], status, message)
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield case_of(place, [], "unloaded", file.get("message") or "")


def package_in(files: Files, folder: str) -> dict[str, Any]:
    """The folder's package.json. Empty if there is none, or it is not valid."""
    return _package(files.text(folder, "package.json"))


def scripts_of(package: Mapping[str, Any]) -> dict[str, str]:
    """Those that hold a command."""
    scripts = package.get("scripts")
    pairs = scripts.items() if isinstance(scripts, dict) else ()
    return {name: script for name, script in pairs if isinstance(script, str) and script.strip()}


def manager_of(files: Files, folder: str) -> str:
    """npm, pnpm or yarn, as the nearest package.json or lock file says. The project may be a member of a workspace."""
    outside = takewhile(lambda each: not (files.root / each.removesuffix("..") / ".git").exists(), _OUTSIDE)
    for above in chain(upwards(folder), outside):
        named = str(package_in(files, above).get("packageManager")).partition("@")[0]
        if named in _LOCKS.values():
            return named
        found = next((manager for lock, manager in _LOCKS.items() if files.has(above, lock)), None)
        if found:
            return found
    return "npm"


def members_of(files: Files, folder: str) -> tuple[str, ...]:
    """The globs of a workspace's members, relative to its root."""
    listed = package_in(files, folder).get("workspaces")
    if text := files.text(folder, "pnpm-workspace.yaml"):
        try:
            listed = yaml.safe_load(text)
        except yaml.YAMLError, RecursionError:
            return ()
    if isinstance(listed, dict):
        listed = listed.get("packages")
    return tuple(str(glob).removeprefix("./").rstrip("/") for glob in listed) if isinstance(listed, list) else ()


def fans_out(script: str) -> bool:
    """Whether it only runs a script of each member, as `pnpm -r test` does."""
    return bool(_FAN_OUT.fullmatch(script))


def test_settings(text: str) -> object:
    """The parts of a package.json that decide how its tests run."""
    package = _package(text)
    scripts = scripts_of(package)
    calls = " ".join(script for name, script in scripts.items() if "test" in name)
    steering = {name: script for name, script in scripts.items() if "test" in name or name in calls}
    return steering, [package.get(key) for key in _RUNNER_KEYS]


def _package(text: str) -> dict[str, Any]:
    try:
        package = json.loads(text)
    except ValueError, RecursionError:
        return {}
    return package if isinstance(package, dict) else {}

"""The `test` script of a package.json, and `node --test`."""

import re
from typing import override

from sai.checks.files import Files
from sai.checks.runners.base import Suite
from sai.checks.runners.packages import (
    PackageRunner,
    fans_out,
    manager_of,
    members_of,
    package_in,
    scripts_of,
    test_settings,
)

_TEST_FILE = re.compile(r"(test(-.*)?|.*[._-]test)\.[cm]?js")

# node reads its options before any hook runs, so the runner is started again with them.
_START = r"""
if (!process.execArgv.includes('--test') || process.env.NODE_TEST_CONTEXT) return;
const isReporter = (option) => /^--test-reporter(-destination)?$/.test(option);
const own = process.execArgv.filter((each, at, all) => !each.startsWith('--test-reporter') && !isReporter(all[at - 1]));
const added = ['--test-reporter=spec', '--test-reporter-destination=stdout'];
added.push(`--test-reporter=${reporter}`, `--test-reporter-destination=${sai.output('node')}`);
sai.leaveEnvironment();
const files = sai.places.filter((place) => place.startsWith(`${process.cwd()}/`) && require('fs').existsSync(place));
const all = [...added, ...own, ...(files.length ? files : process.argv.slice(1))];
process.exit(require('child_process').spawnSync(process.execPath, all, { stdio: 'inherit' }).status ?? 1);
"""
_REPORTER = r"""
const path = require('path');
const describe = (error) => String(error.stack || error);
module.exports = async function* (events) {
  const titles = [], printed = {};
  for await (const { type, data } of events) {
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
    if (type === 'test:stderr') (printed[path.resolve(data.file)] ??= []).push(data.message);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const error = data.details.error, file = path.resolve((data.file || data.name).replace('file://', ''));
    if (error ? error.failureType === 'subtestsFailed' : data.details.type === 'suite') continue;
    const isFile = path.resolve(data.name) === file;
    const status = data.skip || data.todo ? 'skipped' : !error ? 'passed' : isFile ? 'unloaded' : 'failed';
    const message = !error ? '' : (isFile && printed[file]?.join('')) || describe(error.cause || error);
    yield JSON.stringify({ file, titles: isFile ? [] : titles.slice(0, data.nesting + 1), status, message }) + '\n';
  }
};
"""


class Node(PackageRunner):
    """Under npm, pnpm or yarn."""

    name = "node"
    always_reports = False
    config = r"package\.json|pnpm-workspace\.yaml|turbo\.json|\.npmrc|\.yarnrc(\.yml)?|(ava|playwright)\.config\.\w+"
    helpers = ("vitest", "jest", "mocha")
    start = _START
    reporter = _REPORTER

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        scripts = scripts_of(package_in(files, folder))
        script = scripts.get("test", "")
        if script and "no test specified" not in script:
            members = members_of(files, folder)
            # A `pretest` may build what the members' tests import.
            only_fans_out = bool(members) and fans_out(script) and "pretest" not in scripts
            return Suite(f"{manager_of(files, folder)} test", folder, self, members=members, fans_out=only_fans_out)
        own = [name for name in files.names(folder) if _TEST_FILE.fullmatch(name)]
        is_used = any("node:test" in files.text(folder, name) for name in own[:5])
        return Suite("node --test", folder, self) if is_used else None

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        if path.endswith("package.json"):
            return test_settings(old) != test_settings(new)
        return old != new and not path.endswith("pnpm-workspace.yaml")


RUNNER = Node()

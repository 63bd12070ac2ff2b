"""vitest."""

from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.runners.base import Reading
from sai.checks.runners.packages import PackageRunner, read_jest_json

_START = r"""
if (!/\/vitest(\.mjs)?$/.test(sai.program)) return;
const has = (option) => process.argv.some((each) => option.test(each));
const options = ['--reporter=default', '--reporter=json', `--outputFile.json=${sai.output('vitest')}`];
if (sai.only && !has(/^(-t|--testNamePattern)/)) options.push('-t', sai.only);
if (sai.places.length) options.push(...sai.places, ...(has(/^--passWithNoTests/) ? [] : ['--passWithNoTests']));
if (!has(/^--outputFile(=|$|\.json)/)) sai.addOptions(...options);
"""


class Vitest(PackageRunner):
    """Through its JSON report."""

    name = "vitest"
    config = r"vitest\.(config|setup|workspace|projects)\.\w+|vite\.config\.\w+"
    start = _START

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        if "vite.config" in path:  # It also configures the build.
            return old.partition("test:")[2] != new.partition("test:")[2]
        return old != new

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        return read_jest_json(text, reading)


RUNNER = Vitest()

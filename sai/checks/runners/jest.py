"""jest, also under react-scripts."""

from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.runners.base import Reading
from sai.checks.runners.packages import PackageRunner, read_jest_json

_START = r"""
if (!/\/jest(\.js)?$|\/react-scripts\/scripts\/test(\.js)?$/.test(sai.program)) return;
const selection = sai.only && !process.argv.some((each) => /^(-t|--testNamePattern)/.test(each));
process.argv = process.argv.filter((each) => !/^(-b|--bail(=.*)?|--json|--outputFile=.*)$/.test(each));
const options = ['--json', `--outputFile=${sai.output('jest')}`, ...(selection ? ['-t', sai.only] : []), '--bail=0'];
const patterns = sai.places.map((place) => place.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
sai.addOptions(...options, ...patterns, ...(patterns.length ? ['--passWithNoTests'] : []));
setImmediate(sai.restoreOptions);
"""


class Jest(PackageRunner):
    """Through its JSON report."""

    name = "jest"
    config = r"jest\.(config|setup)\.\w+|setupTests\.\w+"
    start = _START

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        return read_jest_json(text, reading)


RUNNER = Jest()

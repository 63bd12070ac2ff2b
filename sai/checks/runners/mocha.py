"""mocha."""

from sai.checks.runners.packages import PackageRunner

_START = r"""
if (!/\/_?mocha(\.js)?$/.test(sai.program)) return;
require('fs').writeFileSync(sai.output('mocha'), '');
const selection = sai.only && !process.argv.some((each) => /^(-g|-f|--f?grep)/.test(each));
sai.addOptions('--reporter', reporter, '--no-bail', ...(selection ? ['--grep', sai.only] : []));
"""
_REPORTER = r"""
const { openSync, writeSync } = require('fs');
const print = process.stdout.write.bind(process.stdout);
module.exports = function (runner) {
  const { restoreOptions, places } = require('./hook.cjs');
  restoreOptions();
  const isWanted = ({ file }) => !file || !places.length || places.some((place) => `${file}/`.startsWith(`${place}/`));
  runner.suite.suites = runner.suite.suites.filter(isWanted);
  runner.suite.tests = runner.suite.tests.filter(isWanted);
  const output = openSync(`${__dirname}/../out/mocha.${process.pid}`, 'a');
  const record = (status) => (test, error) => {
    const message = error ? String(error.stack || error) : '';
    const file = test.file || test.parent?.file || '';
    writeSync(output, JSON.stringify({ file, titles: test.titlePath(), status, message }) + '\n');
  };
  runner.on('test end', (test) => print(`${test.state || 'pending'}: ${test.fullTitle()}\n`));
  runner.on('test', record('unfinished')).on('pass', record('passed'));
  runner.on('pending', record('skipped')).on('fail', record('failed'));
};
"""


class Mocha(PackageRunner):
    """Through a reporter of sai's own, since mocha's JSON goes among what the tests print."""

    name = "mocha"
    config = r"\.mocharc(\.\w+)?|mocha\.opts"
    start = _START
    reporter = _REPORTER


RUNNER = Mocha()

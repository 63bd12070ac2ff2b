"""Ruby's minitest, also under rake or Rails."""

import re
import shlex
from collections.abc import Iterator
from typing import override

from sai.checks.cases import Case
from sai.checks.files import Files, join
from sai.checks.runners.base import Probe, Reading, Runner, Suite, json_lines
from sai.checks.selection import Selection

MAX_FOLDERS = 20
MAX_FILES = 10
_TEST_FILE = re.compile(r"(test_.*|.*_test)\.rb")
_LOAD_ALL = 'Dir["./test/**/{test_*,*_test}.rb"].sort.each { |file| require file }'
_ADD_HOOK = 'export RUBYLIB="$SAI_RESULTS/ruby${RUBYLIB:+:$RUBYLIB}" RUBYOPT="-rsai_minitest $RUBYOPT"'
# Nothing is required up front: Bundler has yet to choose the versions of minitest and json.
_HOOK = r"""
module SaiMinitest
  def start
    if (results = ENV.delete("SAI_RESULTS"))
      require "json"
      @sai = File.open("#{results}/out/minitest.#{$$}", "a").tap { |file| file.sync = true }
    end
    super
  end

  def prerecord(suite, name)
    sai_write(suite.to_s, name, suite.instance_method(name).source_location, "unfinished") if suite.is_a?(Class)
    super
  end

  def record(result)
    status = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
    sai_write(result.klass, result.name, result.source_location, status, status == "failed" ? result.to_s : "")
    super
  end

  def sai_write(suite, name, (file, _), status, message = "")
    fields = { suite: suite, name: name, file: File.expand_path(file.to_s), status: status, message: message }
    @sai&.puts JSON.generate(fields.transform_values { |text| text.to_s.dup.force_encoding("UTF-8").scrub })
  end
end

TracePoint.new(:end) do |trace|
  next unless defined?(Minitest::CompositeReporter)
  trace.disable
  Minitest::CompositeReporter.prepend(SaiMinitest)
end.enable
"""


class Minitest(Runner):
    """Every ruby process loads a hook, which waits for minitest's reporter to be defined."""

    name = "minitest"
    languages = frozenset({".rb"})
    manifests = ("Gemfile", "Rakefile")
    config = r"Rakefile"

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not any(re.search(r"(?i)minitest|rails/test_help", files.text(path)) for path in _some_tests(files, folder)):
            return None
        if files.has(folder, "bin/rails"):
            return Suite("bin/rails test", folder, self)
        bundler = ["bundle", "exec"] if files.has(folder, "Gemfile.lock") else []
        return Suite(shlex.join([*bundler, "ruby", "-Ilib", "-Itest", "-e", _LOAD_ALL]), folder, self)

    @override
    def probe(self, only: Selection) -> Probe:
        return Probe({"ruby/sai_minitest.rb": _HOOK}, before=_ADD_HOOK)

    @override
    def read(self, text: str, reading: Reading) -> Iterator[Case]:
        for record in json_lines(text):
            # `it "adds"` becomes test_0001_adds, and the number changes when a test is put before it.
            name = re.sub(r"^test_\d{4}_", "", record["name"])
            place = reading.relative(record["file"])
            yield Case(f"{place}::{record['suite']}#{name}", record["status"], place, name, record["message"])


def _some_tests(files: Files, folder: str) -> list[str]:
    """A few files under `test`, the shallowest first. One is usually `test_helper.rb`."""
    found: list[str] = []
    folders = [join(folder, "test")]
    for each in folders:
        found += [join(each, name) for name in files.names(each) if _TEST_FILE.fullmatch(name)]
        folders += files.folders(each)[: MAX_FOLDERS - len(folders)]
    return found[:MAX_FILES]


RUNNER = Minitest()
